"""Operations on Arrow tables of text, which the readers and the steps share."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.ragged import Array, numbers, one_chunk

STRING = pa.large_string()  # one chat may hold over 2 GB
# What `str.strip` removes. Arrow's own list is another.
SPACES = "".join(character for character in map(chr, range(0x3001)) if character.isspace())

_BATCH_BYTES = 16 << 20


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Add or replace columns."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def flags(values: pa.Array | pa.ChunkedArray) -> Array:
    """A null is False."""
    return numbers(values.fill_null(False))


def matches(texts: pa.Array | pa.ChunkedArray, pattern: str) -> Array:
    """Whether each has a match of this pattern, which is in RE2's syntax."""
    return flags(pc.match_substring_regex(texts, pattern))


def text_lengths(texts: pa.Array | pa.ChunkedArray) -> Array:
    """In bytes."""
    return numbers(pc.binary_length(texts).fill_null(0))


def joined(*parts: Any) -> pa.Array:
    """Row by row, from columns of texts or of numbers, and from plain strings."""
    texts = [pa.scalar(part, STRING) if isinstance(part, str) else _as_array(part).cast(STRING) for part in parts]
    return pc.binary_join_element_wise(*texts, pa.scalar("", STRING))


def codes_of(*columns: pa.Array | pa.ChunkedArray) -> list[Array]:
    """For each column, numbers from 0 that are equal where the values are, in any of the columns. A null gets -1."""
    coded = pa.concat_arrays([one_chunk(column) for column in columns]).dictionary_encode()
    codes = numbers(coded.indices.cast(pa.int64()).fill_null(-1))
    return np.split(codes, np.cumsum([len(column) for column in columns[:-1]], dtype=np.int64))


def pair_codes(firsts: Array, seconds: Array) -> Array:
    """Numbers from 0, in the order of first appearance, that are equal where both of two codes are."""
    return codes_of(pa.array(firsts * (seconds.max(initial=0) + 2) + seconds))[0]


def mapped(column: pa.Array | pa.ChunkedArray, function: Callable[[Any], Any], kind: pa.DataType = STRING) -> pa.Array:
    """A Python function of each value, called once for each distinct one."""
    coded = one_chunk(column).dictionary_encode(null_encoding="encode")
    return pa.array(list(map(function, coded.dictionary.to_pylist())), kind).take(coded.indices)


def replaced(texts: pa.Array | pa.ChunkedArray, where: Array, function: Callable[[str], str]) -> pa.Array:
    """A Python function of the flagged texts, beside the others as they are."""
    texts = one_chunk(texts)
    if not where.any():
        return texts
    return pc.replace_with_mask(
        texts, where, pa.array(list(map(function, texts.filter(where).to_pylist())), texts.type)
    )


def slices(sizes: Array, most: int = _BATCH_BYTES) -> Iterator[slice]:
    """Runs of rows whose sizes add up to about `most`."""
    starts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // most, prepend=-1))
    return itertools.starmap(slice, itertools.pairwise([*starts.tolist(), len(sizes)]))


def whole_runs(tables: Iterable[pa.Table], column: str) -> Iterator[pa.Table]:
    """The same rows, in tables that part no run of equal values in this column, if they have it."""
    held: list[pa.Table] = []
    for table in filter(len, tables):
        if column not in table.column_names:
            yield table
            continue
        [codes] = codes_of(
            pa.concat_arrays([one_chunk(own[column]) for own in [*held[-1:], table]])[-len(table) - bool(held) :]
        )
        changes = np.flatnonzero(np.diff(codes)) + (not held)
        if len(changes):
            yield _concatenated([*held, table.slice(0, changes[-1])])
            held, table = [], table.slice(changes[-1])
        held.append(table)
    if held:
        yield _concatenated(held)


def as_buffer(table: pa.Table) -> pa.Buffer:
    """For another process. A pickled slice would bring all that it was cut from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_buffer(buffer: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(buffer).read_all()


def _concatenated(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def _as_array(values: Any) -> pa.Array:
    return pa.array(values) if isinstance(values, np.ndarray) else one_chunk(values)
