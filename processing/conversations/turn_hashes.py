"""The turns of any rows, in a form that can be compared: hashes that ignore case and spacing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.draws import hash_rows
from turnloom._core.inputs import Rows, batches, features_in, is_given, optional_texts
from turnloom._core.ragged import Array, Ragged, bytes_of, is_text, numbers, one_chunk
from turnloom._core.roles import parsed, turns_in, without_parts
from turnloom.errors import InputError, RecordError
from turnloom.processing._shared.words import UNSPACED

_LONG_WORDS = 6
_UNSPACED_SENTENCE = UNSPACED + "{12}"  # about as much as six words
_BATCH_ROWS = 8192


class TurnHashes(NamedTuple):
    """`is_long` lines up with the values of `hashes`. Short turns, such as "thanks", repeat by chance."""

    hashes: Ragged
    is_long: Array

    @classmethod
    def of(cls, batch: pa.Table) -> "TurnHashes":
        texts, by_row = turns_of(batch)
        coded = texts.dictionary_encode()  # rows overlap, so most turns come several times
        words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.utf8_lower(coded.dictionary)))
        joined = pc.binary_join(words, pa.scalar("", pa.large_string()))
        is_long = numbers(pc.list_value_length(words)) >= _LONG_WORDS
        is_long |= numbers(pc.match_substring_regex(coded.dictionary, _UNSPACED_SENTENCE))
        which = numbers(coded.indices)[by_row.values]
        return cls(Ragged(hash_rows(bytes_of(joined))[which], by_row.offsets), is_long[which])

    def long_responses(self) -> tuple[Array, Array]:
        """The rows whose last turn is long, and its hash."""
        rows = np.flatnonzero(self.hashes.lengths)
        last = self.hashes.offsets[1:][rows] - 1
        return rows[self.is_long[last]], self.hashes.values[last[self.is_long[last]]]


def numbered_batches(rows: Rows) -> Iterator[tuple[int, pa.Table]]:
    """Each batch, with the number of its first row."""
    start = 0
    for batch in batches(rows, list(features_in(rows)), _BATCH_ROWS):
        yield start, batch
        start += len(batch)


def turns_of(batch: pa.Table) -> tuple[pa.Array, Ragged]:
    """A dialogue's turns. The sentences of a pair count as its turns too."""
    if (is_given(batch, "messages") & ~is_given(batch, "utterances")).any():  # joined corpora have some of each
        turns = batch["utterances"].to_pylist() if "utterances" in batch.column_names else [None] * len(batch)
        said = [own or _said_in(messages) for own, messages in zip(turns, batch["messages"].to_pylist(), strict=True)]
        batch = pa.table({"utterances": pa.array(said, pa.list_(pa.large_string()))})
    if "utterances" in batch.column_names:
        return optional_texts(batch, "utterances")
    names = [
        field.name for field in batch.schema if is_text(field.type) and field.name not in ("id", "source", "label")
    ]
    if not names:
        raise InputError(f"These rows have no text, only {', '.join(batch.column_names)}. Pass a corpus's own rows.")
    texts = pa.concat_arrays([one_chunk(batch[name]).cast(pa.large_string()).fill_null("") for name in names])
    by_row = np.arange(len(texts)).reshape(len(names), -1).T.ravel()
    return texts, Ragged.from_lengths(by_row, np.full(len(batch), len(names)))


def _said_in(messages: Any) -> list[str]:
    read = []
    for given in found if isinstance(found := parsed(messages or []), list) else [found]:
        try:
            read.append(without_parts(parsed(given)))
        except RecordError:  # a picture, or another layout, is compared as it is written
            read.append({"role": "", "content": str(given)})
    return [text for _, text in turns_in(read)]
