"""Lists of unequal length as two flat arrays, so that no step needs a Python loop over rows or tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from turnloom._core.kernel import kernel

Array: TypeAlias = npt.NDArray[Any]


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def one_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array, without a copy where it already is one."""
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def has_null(values: pa.Array) -> bool:
    return bool(values.null_count) or (is_list(values.type) and has_null(values.flatten()))


def numbers(column: pa.Array | pa.ChunkedArray) -> Array:
    values: Array = one_chunk(column).to_numpy(zero_copy_only=False)
    return values


def read_only(values: Array) -> Array:
    """As mapped arrays are, so that one compiled version of a kernel serves all."""
    view = values.view()
    view.flags.writeable = False
    return view


def offsets_of(lengths: Array) -> Array:
    """[2, 0, 3] gives [0, 2, 2, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: Array, lengths: Array) -> Array:
    """Starts [5, 0] and lengths [2, 3] give [5, 6, 0, 1, 2]."""
    offsets = offsets_of(lengths)
    indices = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins: [7, 7, 3, 7] gives [0, 2, 3]."""
    return np.flatnonzero(np.diff(values, prepend=values[:1] - 1))


def used_lengths(marks: Array) -> Array:
    """The length of each row of a padded matrix, up to its last value that is not 0."""
    if not marks.shape[-1]:
        return np.zeros(marks.shape[:-1], np.int64)
    backwards = marks[..., ::-1] != 0
    return np.where(backwards.any(axis=-1), marks.shape[-1] - backwards.argmax(axis=-1), 0)


def unnest(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The items of a list column with no missing rows, and the offsets of each row's items."""
    array = one_chunk(column)
    if pa.types.is_fixed_size_list(array.type):
        return array.flatten(), np.arange(len(array) + 1) * array.type.list_size
    offsets = numbers(array.offsets).astype(np.int64) if len(array) else np.zeros(1, np.int64)
    return array.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def list_column(items: pa.Array | Array, offsets: Array) -> pa.Array:
    """As `nest`, with the 32-bit offsets that a column of `datasets` has."""
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items)


def nest(items: pa.Array, offsets: Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), items)


def copy_stretches(source: Array, starts: Array, target: Array, places: Array, lengths: Array) -> None:
    """Each from its start to its place in the flat target. The caller makes sure that they are inside."""
    given = read_only(np.ascontiguousarray(source).view(np.uint8))
    starts, places, lengths = (np.ascontiguousarray(own, np.int64) for own in (starts, places, lengths))
    _copy_bytes(given, starts, target.reshape(-1).view(np.uint8), places, lengths, source.itemsize)


@kernel
def _copy_bytes(source: Array, starts: Array, target: Array, places: Array, lengths: Array, item_size: int) -> None:
    """Several times faster than Arrow's `take` on lists, which appends one value at a time."""
    for row in range(len(starts)):
        start, place = np.uint64(starts[row] * item_size), np.uint64(places[row] * item_size)
        for at in range(lengths[row] * item_size):
            target[place + np.uint64(at)] = source[start + np.uint64(at)]


@dataclass(frozen=True, eq=False)
class Ragged:
    """Lists of numbers of unequal length. Every method works on all rows at once, and returns a new object.

    Args:
        values: All the lists end to end.
        offsets: Where each list starts, from 0, and then where the last one ends.

    Example:
        rows = Ragged.from_lists([[7, 8], [], [9]])  # values [7, 8, 9] and offsets [0, 2, 2, 3]
        Ragged.join(1, rows.head(1)).pad(3)  # [[1, 7, 0], [1, 0, 0], [1, 9, 0]]
    """

    values: Array
    offsets: Array

    def __post_init__(self) -> None:
        if self.offsets[0] != 0 or self.offsets[-1] != len(self.values):
            raise ValueError(f"The offsets must run from 0 to {len(self.values)}, the number of values.")

    @classmethod
    def from_lengths(cls, values: Array, lengths: Array) -> "Ragged":
        """From all values end to end, and each row's number of them."""
        return cls(values, offsets_of(lengths))

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> "Ragged":
        """From Python lists, as int32."""
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        return cls.from_lengths(np.fromiter(chain.from_iterable(lists), np.int32, lengths.sum()), lengths)

    @classmethod
    def from_arrow(cls, column: pa.Array | pa.ChunkedArray) -> "Ragged":
        """The innermost lists of a list column of any depth."""
        items, offsets = unnest(column)
        return cls.from_arrow(items) if is_list(items.type) else cls(numbers(items), offsets)

    @classmethod
    def filled(cls, value: int | Array, lengths: Array) -> "Ragged":
        """Row i is its value `lengths[i]` times."""
        return cls.from_lengths(np.repeat(np.broadcast_to(value, len(lengths)).astype(np.int32), lengths), lengths)

    @classmethod
    def stack(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """The rows of one part after those of the other."""
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @classmethod
    def join(cls, *parts: "Ragged | int") -> "Ragged":
        """Row i of every part, end to end. A plain number stands for itself in every row."""
        size = next(len(part) for part in parts if isinstance(part, Ragged))
        once = np.ones(size, np.int64)
        pieces = cls.stack([part if isinstance(part, Ragged) else cls.filled(part, once) for part in parts])
        by_row = pieces.take(np.arange(len(pieces)).reshape(len(parts), size).T.ravel())
        return cls(by_row.values, by_row.offsets[:: len(parts)].copy())

    @classmethod
    def where(cls, flags: Array, chosen: "Ragged", other: "Ragged") -> "Ragged":
        """The row of `chosen` where the flag is set, and otherwise that of `other`."""
        return cls.stack([other, chosen]).take(np.arange(len(other)) + len(other) * flags)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        """Each row's number of values."""
        return np.diff(self.offsets)

    @property
    def rows(self) -> Array:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def places(self) -> Array:
        """The index of each value in its row."""
        return spans(np.zeros(len(self), np.int64), self.lengths)

    def sums(self, per_value: Array) -> Array:
        """Each row's total of an array that lines up with the values."""
        if per_value.dtype == bool:  # flags are mostly rare, so finding them beats adding them up
            return np.diff(np.searchsorted(np.flatnonzero(per_value), self.offsets))
        return np.diff(offsets_of(per_value)[self.offsets])

    def take(self, rows: Array) -> "Ragged":
        """The rows with these numbers, in this order."""
        starts = self.offsets[:-1][rows]
        return gather(self.values, starts, self.offsets[1:][rows] - starts)

    def cut(self, start: int | Array, length: int | Array) -> "Ragged":
        """At most `length` values of each row, from its index `start` on."""
        start = np.clip(start, 0, self.lengths)
        lengths = np.clip(length, 0, self.lengths - start)
        if np.array_equal(lengths, self.lengths):
            return self
        return gather(self.values, self.offsets[:-1] + start, lengths)

    def head(self, length: int | Array) -> "Ragged":
        """The first `length` values of each row, at most."""
        return self.cut(0, length)

    def tail(self, length: int | Array) -> "Ragged":
        """The last `length` values of each row, at most."""
        return self.cut(self.lengths - length, length)

    def only(self, flags: Array) -> "Ragged":
        """The values whose flag is set. The flags line up with the values."""
        return Ragged.from_lengths(self.values[flags], self.sums(flags))

    def merge(self, offsets: Array) -> "Ragged":
        """Make one row of each run of rows: [[1], [2], [3]] with offsets [0, 2, 3] gives [[1, 2], [3]]."""
        return Ragged(self.values, self.offsets[offsets])

    def pad(self, width: int, value: float = 0, *, left: bool = False) -> Array:
        """A matrix with each row at its start, or with `left` at its end. No row may be longer than `width`."""
        lengths = self.lengths
        if lengths.max(initial=0) > width:
            raise ValueError(f"A row of {lengths.max()} values does not fit a width of {width}. Cut it first.")
        matrix = np.full((len(self), width), value, self.values.dtype)
        places = np.arange(len(self)) * width + (width - lengths) * left
        copy_stretches(self.values, self.offsets[:-1], matrix, places, lengths)
        return matrix

    def to_lists(self) -> list[list[Any]]:
        """As Python lists."""
        return list(self.to_arrow().to_pylist())

    def to_arrow(self) -> pa.Array:
        """As a list column, for the table that `encode` returns."""
        return nest(pa.array(self.values), self.offsets)


def gather(values: Array, starts: Array, lengths: Array) -> Ragged:
    """A row for each of these stretches of the values. The caller makes sure that they are inside."""
    offsets = offsets_of(lengths)
    taken = np.empty(offsets[-1], values.dtype)
    copy_stretches(values, starts, taken, offsets[:-1], lengths)
    return Ragged(taken, offsets)


def bytes_of(texts: pa.Array) -> Ragged:
    """The UTF-8 bytes of each text."""
    if not len(texts):
        return Ragged(np.empty(0, np.uint8), np.zeros(1, np.int64))
    _, ends, data = texts.buffers()
    kind = np.int64 if pa.types.is_large_string(texts.type) else np.int32
    offsets = np.frombuffer(ends, kind, len(texts) + 1 + texts.offset)[texts.offset :].astype(np.int64)
    return Ragged(np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0])


def texts_of(rows: Ragged) -> pa.Array:
    """The reverse of `bytes_of`."""
    return pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(rows.offsets), pa.py_buffer(rows.values))
