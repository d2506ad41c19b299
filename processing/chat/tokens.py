"""Rendered conversations to ids and labels, many at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tokenizers

from turnloom._core.ragged import Array, Ragged, bytes_of, spans
from turnloom.processing._shared.labels import IGNORED
from turnloom.processing.chat.replies import Draft
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer
from turnloom.processing.toolkit.tokenizing.words import WordMemo, chat_rule


class ChatTokens:
    """A token carries the loss if any of its characters does."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._specials = tokenizer._specials
        self._backend = tokenizers.Tokenizer.from_str(tokenizer.backend.to_str())  # this copy parses special tokens
        self._backend.post_processor = None  # which would trim the spaces from the offsets
        rule = chat_rule(self._backend)
        self._memo = WordMemo(rule) if rule else None
        if rule:
            # In byte-level BPE, each character of a token's spelling is one byte of text.
            sizes = {id: len(token) for token, id in self._backend.get_vocab().items()}
            sizes |= {id: len(token.content.encode()) for id, token in self._backend.get_added_tokens_decoder().items()}
            self._sizes = np.zeros(max(sizes) + 1, np.int64)
            self._sizes[list(sizes)] = list(sizes.values())

    def encode(self, drafts: Sequence[Draft]) -> tuple[Ragged, Ragged]:
        if self._memo is None or not drafts:
            return self._by_offsets(drafts)
        texts = pa.array([draft.text for draft in drafts], pa.large_string())
        ids = self._memo.encode(texts, self._encode_words)
        sizes = self._sizes[ids.values]
        # The sizes add up unless the text was normalized, or has a byte that the vocabulary lacks.
        is_odd = (ids.sums(sizes) != bytes_of(texts).lengths) | np.array([bool(draft.breaks) for draft in drafts])
        ends = np.cumsum(sizes)
        starts = np.append(0, ends)[ids.offsets[:-1]].tolist()
        places = [
            (start + _bytes_before(draft.text, first), start + _bytes_before(draft.text, last))
            for draft, start, odd in zip(drafts, starts, is_odd.tolist(), strict=True)
            for first, last in (() if odd else draft.spans)
        ]
        labels = Ragged(_labelled(ids.values, ends - sizes, ends, places), ids.offsets)
        odd_rows = np.flatnonzero(is_odd)
        if not len(odd_rows):
            return ids, labels
        own_ids, own_labels = self._by_offsets([drafts[row] for row in odd_rows.tolist()])
        return with_rows(ids, odd_rows, own_ids), with_rows(labels, odd_rows, own_labels)

    def _encode_words(self, words: pa.Array) -> Ragged:
        encodings = self._backend.encode_batch_fast(words.to_pylist(), add_special_tokens=False)
        return Ragged.from_lists([encoding.ids for encoding in encodings])

    def _by_offsets(self, drafts: Sequence[Draft]) -> tuple[Ragged, Ragged]:
        all_ids, all_labels = [], []
        encodings = self._backend.encode_batch([draft.text for draft in drafts], add_special_tokens=False)
        for draft, encoding in zip(drafts, encodings, strict=True):
            ids, (starts, ends) = np.array(encoding.ids, np.int32), np.array(encoding.offsets).reshape(-1, 2).T
            row, labels = encoding.ids, _labelled(ids, starts, ends, draft.spans).tolist()
            # A special token that came from a user's own text is spelled out.
            for at in sorted(set(np.searchsorted(ends, draft.breaks, "right").tolist()) - {len(row)}, reverse=True):
                spelled = self._specials.spelled_out(row[at])
                row[at : at + 1] = spelled
                labels[at : at + 1] = [IGNORED] * len(spelled) if labels[at] == IGNORED else spelled
            all_ids.append(row)
            all_labels.append(labels)
        return Ragged.from_lists(all_ids), Ragged.from_lists(all_labels)


def with_rows(whole: Ragged, rows: Array, others: Ragged) -> Ragged:
    """With `others` in the place of these rows."""
    order = np.arange(len(whole))
    order[rows] = len(whole) + np.arange(len(rows))
    return Ragged.stack([whole, others]).take(order)


def _bytes_before(text: str, at: int) -> int:
    return at if text.isascii() else len(text[:at].encode())


def _labelled(ids: Array, starts: Array, ends: Array, places: Sequence[tuple[int, int]]) -> Array:
    firsts, lasts = np.array(places, np.int64).reshape(-1, 2).T
    firsts, stops = np.searchsorted(ends, firsts, "right"), np.searchsorted(starts, lasts, "left")
    chosen, labels = spans(firsts, stops - firsts), np.full_like(ids, IGNORED)
    labels[chosen] = ids[chosen]
    return labels
