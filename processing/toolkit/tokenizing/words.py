"""Tokenizing each distinct word once, for the pipelines in which a word's tokens cannot depend on its neighbours."""

import json
from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from turnloom._core.ragged import Array, Ragged, bytes_of, numbers, texts_of
from turnloom._core.word_table import WordTable

WordRule = Literal["every space", "lone space", "lone space or line end"]

_SPACE, _LINE_END = ord(" "), ord("\n")
# Llama 3's and Qwen 2's. Like GPT-2's, they take a space only at the start of a word, and a line end only at its end.
_WORD_PATTERNS = [
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in ("{1,3}", "")
]
_MEMO_WORDS = 200_000


def word_rule(backend: tokenizers.Tokenizer) -> WordRule | None:
    """Where texts may be cut without changing their tokens. None for any pipeline not known to allow it."""
    if not all(token.special for token in backend.get_added_tokens_decoder().values()):
        return None  # an ordinary added token can span or swallow a space
    splitter = backend.pre_tokenizer
    if isinstance(backend.model, models.WordPiece) and isinstance(splitter, pre_tokenizers.BertPreTokenizer):
        return "every space" if isinstance(backend.normalizer, normalizers.BertNormalizer | None) else None
    if isinstance(backend.model, models.BPE) and isinstance(splitter, pre_tokenizers.ByteLevel):
        plain = backend.normalizer is None and splitter.use_regex and not splitter.add_prefix_space
        return "lone space" if plain else None
    return None


def chat_rule(backend: tokenizers.Tokenizer) -> WordRule | None:
    """The same for a text with special tokens in it, and only for byte-level BPE."""
    for token in backend.get_added_tokens_decoder().values():
        if token.lstrip or token.rstrip or token.single_word or token.content.split() != [token.content]:
            return None
    model, splitter = backend.model, backend.pre_tokenizer
    if not (isinstance(model, models.BPE) and splitter and isinstance(backend.normalizer, normalizers.NFC | None)):
        return None
    described = json.loads(splitter.__getstate__())
    *others, last = described.get("pretokenizers") or [described]
    if last["type"] != "ByteLevel" or last["add_prefix_space"] or model.continuing_subword_prefix:
        return None
    if last["use_regex"]:
        is_known = all(step["type"] == "Digits" for step in others)
    else:
        splits = [{"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"} for regex in _WORD_PATTERNS]
        is_known = any(others == [split | {"invert": False}] for split in splits)
    return "lone space or line end" if is_known and not (model.unk_token or model.end_of_word_suffix) else None


def inner_piece_rule(backend: tokenizers.Tokenizer) -> Callable[[str], bool] | None:
    """What tells a token inside a word from one that starts a word, if the vocabulary marks either."""
    if prefix := getattr(backend.model, "continuing_subword_prefix", None):
        return lambda token: token.startswith(prefix)
    pipeline = b"".join(step.__getstate__() for step in (backend.normalizer, backend.pre_tokenizer) if step).decode()
    # Byte-level BPE spells a space, a line end and a tab as these letters, and SentencePiece a space as a low bar.
    spaces = ("Ġ", "Ċ", "ĉ") if '"ByteLevel"' in pipeline else ("▁",) if "▁" in pipeline else None
    return (lambda token: not token.startswith(spaces)) if spaces else None


def _cut_at_spaces(texts: pa.Array, rule: WordRule) -> tuple[Ragged, Array]:
    """The bytes of each word: "a b" gives "a" and " b". Also returns the offsets of each text's words."""
    text = bytes_of(texts)
    is_start = np.zeros(len(text.values) + 1, bool)
    is_start[:-1] = text.values == _SPACE
    if rule != "every space":
        # Byte-level BPE joins runs of white space. Visible ASCII on both sides rules out every kind of it.
        visible = (text.values > _SPACE) & (text.values < 127)
        is_start[1:-2] &= visible[:-2] & visible[2:]
        is_start[-2:] = False
        if rule == "lone space or line end":
            is_start[2:-1] |= visible[:-2] & (text.values[1:-1] == _LINE_END) & visible[2:]
    is_start[text.offsets] = True
    starts = np.flatnonzero(is_start)
    return Ragged(text.values, starts), np.searchsorted(starts, text.offsets)


class WordMemo:
    """The tokens of the first words seen, which are mostly the common ones."""

    def __init__(self, rule: WordRule) -> None:
        self._rule: WordRule = rule
        self._known = (WordTable(bytes_of(pa.array([], pa.string()))), Ragged.from_lists([]))

    def encode(self, texts: pa.Array, encode_each: Callable[[pa.Array], Ragged]) -> Ragged:
        words, by_text = _cut_at_spaces(texts, self._rule)
        table, ids = self._known
        places = table.find(words.values, words.offsets[:-1], words.offsets[1:])
        if len(unknown := np.flatnonzero(places < 0)):
            new = texts_of(words.take(unknown)).dictionary_encode()
            places[unknown] = len(ids) + numbers(new.indices)
            ids = Ragged.stack([ids, encode_each(new.dictionary)])
            if len(table.words) < _MEMO_WORDS and len(table.words.values) < 64 * _MEMO_WORDS:
                self._known = (table.extended(bytes_of(new.dictionary)), ids)
        return ids.take(places).merge(by_text)
