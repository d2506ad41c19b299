"""Rendered conversations to ids and labels, many at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tokenizers

from turnloom._core.ragged import Array, Ragged, numbers, offsets_of, spans
from turnloom.processing._shared.labels import IGNORED
from turnloom.processing.chat.template import Draft, Span
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer
from turnloom.processing.toolkit.tokenizing.words import WordMemo, chat_rule

# How byte-level BPE spells the bytes 0x80 to 0xBF, which go on with a character and start none.
_INNER_BYTE = "[\u0122-\u0143\xa1-\xac\xae-\xbf]"


class Tokens(NamedTuple):
    """`starts` and `ends` are each token's characters, in the drafts' texts laid end to end from `origins` on."""

    ids: Ragged
    starts: Array
    ends: Array
    origins: Array

    def before(self, row: int, places: Sequence[int]) -> Array:
        """How many tokens of a row come before each of these characters of its text."""
        ends = self.ends[self.ids.offsets[row] : self.ids.offsets[row + 1]]
        return np.asarray(ends.searchsorted(np.array(places) + self.origins[row], "right"))

    def labels(self, drafts: Sequence[Draft]) -> Ragged:
        """A token carries the loss if any of its characters does, and none is masked."""
        labels = np.full_like(self.ids.values, IGNORED)
        chosen = self._within([draft.spans for draft in drafts])
        labels[chosen] = self.ids.values[chosen]
        labels[self._within([draft.masks for draft in drafts])] = IGNORED
        return Ragged(labels, self.ids.offsets)

    def _within(self, by_row: list[Sequence[Span]]) -> Array:
        places = np.array([span for own in by_row for span in own], np.int64).reshape(-1, 2)
        firsts, lasts = (places + np.repeat(self.origins[:-1], list(map(len, by_row)))[:, None]).T
        starts, stops = self.ends.searchsorted(firsts, "right"), self.starts.searchsorted(lasts, "left")
        return spans(starts, np.where(firsts < lasts, stops - starts, 0).clip(0))


class ChatTokens:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._specials = tokenizer._specials
        self._backend = tokenizers.Tokenizer.from_str(tokenizer._definition)  # this copy parses special tokens
        self._backend.post_processor = None  # which would trim the spaces from the offsets
        rule = chat_rule(self._backend)
        self._memo = WordMemo(rule) if rule else None
        if rule:
            self._started, self._touched = _characters(self._backend)

    def encode(self, drafts: Sequence[Draft]) -> Tokens:
        origins = offsets_of(np.array([len(draft.text) for draft in drafts], np.int64))
        if self._memo is None or not drafts:
            return self._by_offsets(drafts, origins)
        ids = self._memo.encode(pa.array([draft.text for draft in drafts], pa.large_string()), self._encode_words)
        ends = np.cumsum(self._started[ids.values], dtype=np.int64)
        found = Tokens(ids, ends - self._touched[ids.values], ends, origins)
        # The sizes add up unless the text was normalized, or has a byte that the vocabulary lacks.
        reached = np.where(ids.offsets > 0, ends[ids.offsets - 1], 0) if len(ends) else np.zeros_like(origins)
        is_odd = (np.diff(reached) != np.diff(origins)) | np.array([bool(draft.breaks) for draft in drafts])
        if not len(odd := np.flatnonzero(is_odd)):
            return found
        exact = self._by_offsets([drafts[row] for row in odd.tolist()], origins[odd])
        order, shifts = np.arange(len(drafts)), np.repeat((origins - reached)[:-1], ids.lengths)
        order[odd] = len(drafts) + np.arange(len(odd))

        def merged(quick: Array, own: Array) -> Ragged:
            return Ragged.stack([Ragged(quick, ids.offsets), Ragged(own, exact.ids.offsets)]).take(order)

        starts, ends = merged(found.starts + shifts, exact.starts).values, merged(ends + shifts, exact.ends).values
        return Tokens(merged(ids.values, exact.ids.values), starts, ends, origins)

    def _encode_words(self, words: pa.Array) -> Ragged:
        """As one text, since the threads of a batch would spend more on waking than on so few short words."""
        found = self._backend.encode(words.to_pylist(), is_pretokenized=True, add_special_tokens=False)
        sizes = np.bincount(np.array(found.word_ids, np.int64), minlength=len(words))
        return Ragged.from_lengths(np.array(found.ids, np.int32), sizes)

    def _by_offsets(self, drafts: Sequence[Draft], origins: Array) -> Tokens:
        rows, places = [], [np.zeros((0, 2), np.int64)]
        encodings = self._backend.encode_batch([draft.text for draft in drafts], add_special_tokens=False)
        for draft, encoding, origin in zip(drafts, encodings, origins, strict=False):
            ids, offsets = encoding.ids, np.array(encoding.offsets, np.int64).reshape(-1, 2)
            # A special token that came from a user's own text is spelled out.
            copies = np.ones(len(ids), np.int64)
            for at in sorted(set(offsets[:, 1].searchsorted(draft.breaks, "right").tolist()) - {len(ids)})[::-1]:
                ids[at : at + 1] = spelled = self._specials.spelled_out(ids[at])
                copies[at] = len(spelled)
            rows.append(ids)
            places.append(offsets.repeat(copies, axis=0) + origin)
        starts, ends = np.concatenate(places).T.copy()
        return Tokens(Ragged.from_lists(rows), starts, ends, origins)


def _characters(backend: tokenizers.Tokenizer) -> Array:
    """For each id of byte-level BPE, how many characters start in it, and how many it touches."""
    vocabulary = backend.get_vocab()
    ids, tokens = list(vocabulary.values()), pa.array(list(vocabulary))
    table = np.zeros((2, max(ids) + 1), np.int32)
    table[:, ids] = numbers(pc.utf8_length(tokens)) - numbers(pc.count_substring_regex(tokens, _INNER_BYTE))
    table[1, ids] += numbers(pc.match_substring_regex(tokens, f"^{_INNER_BYTE}"))
    for id, token in backend.get_added_tokens_decoder().items():
        table[:, id] = len(token.content)
    return table
