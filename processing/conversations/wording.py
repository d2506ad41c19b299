"""Conversations as words, whatever their case and punctuation, to compare their wording."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, matches
from turnloom._core.draws import hash_rows, scramble
from turnloom._core.json_columns import stored_type
from turnloom._core.ragged import Array, Ragged, bytes_of, is_list, is_text, one_chunk
from turnloom.processing._shared.words import words_of
from turnloom.processing.conversations.turn_hashes import turns_of

# Rows that differ in one of these teach different things, however alike their turns are.
_SETTING = ("label", "speakers", "persona", "rejected", "tools")
_BEYOND_TURNS = r'"role": ?"(?:system|developer)"|"(?:reasoning_content|thinking|reasoning)":'


class Wording(NamedTuple):
    """Of a batch.

    Attributes:
        words: The hashes of each turn's words. Those of numbers are odd, and the others even.
        turns: Each row's turns, as indices into those. A row that is no dialogue, such as a sentence pair, has none.
        settings: A hash of what a rewording would leave as it is: such as the speakers, label and system message.
        scores: A hash of each row's score. Answers that differ in it and in a word are rivals, and no rewordings.
    """

    words: Ragged
    turns: Ragged
    settings: Array
    scores: Array

    @classmethod
    def of(cls, batch: pa.Table) -> "Wording":
        texts, turns = pa.array([], STRING), Ragged.from_lengths(np.arange(0), np.zeros(len(batch), np.int64))
        if any(name in batch.column_names and is_list(batch[name].type) for name in ("utterances", "messages")):
            texts, turns = turns_of(batch)
        distinct, by_turn = words_of(texts.take(turns.values))
        hashes = scramble(hash_rows(bytes_of(distinct))) << np.uint64(1) | matches(distinct, r"^\pN+$")
        words, settings = Ragged(hashes[by_turn.values], by_turn.offsets), scramble(turns.lengths.astype(np.uint64))
        for name in filter(batch.column_names.__contains__, (*_SETTING, "messages")):
            settings += _hashes(batch[name], _BEYOND_TURNS if name == "messages" else "")
        scores = _hashes(batch["score"], "") if "score" in batch.column_names else np.zeros_like(settings)
        return cls(words, Ragged(np.arange(len(words)), turns.offsets), settings, scores)


def _hashes(column: pa.ChunkedArray, pattern: str) -> Array:
    """Of each row's values that match. A row with none gets 0, as where its table lacks the column."""
    values = one_chunk(column).cast(stored_type(column.type))
    sizes = np.ones(len(values), np.int64)
    if is_list(values.type):
        sizes, values = pc.list_value_length(values).fill_null(0).to_numpy(), values.flatten()
    if pa.types.is_nested(values.type):
        values = pa.array([str(own).replace("'", '"') for own in values.to_pylist()], STRING)
    texts = (values if is_text(values.type) else values.cast(STRING)).fill_null("")
    found = Ragged.from_lengths(hash_rows(bytes_of(texts)), sizes).only(matches(texts, pattern or "."))
    return np.where(found.lengths > 0, hash_rows(found), np.uint64(0))
