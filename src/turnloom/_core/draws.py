"""Randomness as a function of the seed, the row, the copy or epoch, and the objective. Nothing here has a state.

The generator is SplitMix64, written out so that no library upgrade can change an output.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from turnloom._core.counts import kind_of
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, bytes_of, is_list, is_text, numbers, one_chunk, unnest

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_27, _30, _31, _32 = (np.uint64(bits) for bits in (27, 30, 31, 32))
_SHUFFLE_ROUNDS = 8


def scramble(keys: Array) -> Array:
    """Scramble 64-bit keys, one to one."""
    keys = (keys ^ (keys >> _30)) * _FIRST
    keys = (keys ^ (keys >> _27)) * _SECOND
    mixed: Array = keys ^ (keys >> _31)
    return mixed


_scramble_one: Callable[[Any], Any] = kernel(scramble)  # the same for one key, inside kernels


def key_of(*parts: object) -> np.uint64:
    return np.uint64(xxhash.xxh3_64_intdigest(repr(parts).encode()))


def combine(keys: Array | np.uint64, values: Array) -> Array:
    return scramble(keys + (values.astype(np.uint64) + np.uint64(1)) * _STEP)


class Draws:
    """The random numbers of one batch, as `assemble` gets them. A row has the same ones in any batch or process.

    Each method takes the name of an `objective`. One name always gives the same numbers, and two give independent ones.

    Example:
        is_swapped = draws.uniform("swap") < 0.5
    """

    def __init__(self, batch: pa.Table, seed: int, copies: Array, indices: Array | None) -> None:
        self._batch, self._seed, self._copies, self._indices = batch, seed, copies, indices
        self._rows: Array | None = None  # not a cached_property, whose lock all threads share

    def uniform(self, objective: str) -> Array:
        """One float in [0, 1) for each row."""
        return (self.keys(objective) >> np.uint64(11)) / float(1 << 53)

    def integers(self, objective: str, high: int | Array) -> Array:
        """One integer in [0, high) for each row. `high` is one number, or one for each row."""
        return (self.uniform(objective) * high).astype(np.int64)

    def keys(self, objective: str, units: Array | None = None) -> Array:
        """One 64-bit key for each row, for `mask_tokens`, for `Negatives.draw`, or to seed a generator.

        With `units`, a number for each row, the rows of one unit get one key whatever else is in them.
        """
        if units is not None:
            return combine(combine(key_of(self._seed, objective), units), self._copies)
        if self._rows is None:
            self._rows = self._row_keys()
        return scramble(self._rows ^ key_of(objective))

    def _row_keys(self) -> Array:
        keys = combine(key_of(self._seed), self._copies)
        for name in self._batch.column_names:
            if name != "index" and not kind_of(name) and (content := _content(self._batch[name])) is not None:
                keys = combine(keys, hash_rows(content))
        return keys if self._indices is None else combine(keys, self._indices)


def _content(column: pa.ChunkedArray) -> Ragged | None:
    """Each row's numbers or bytes."""
    array, offsets = one_chunk(column), np.arange(len(column) + 1)
    while is_list(array.type):
        array, inner = unnest(array)
        offsets = inner[offsets]
    if is_text(array.type):
        return bytes_of(array).merge(offsets)
    return Ragged(numbers(array), offsets) if pa.types.is_integer(array.type) else None


def hash_rows(rows: Ragged) -> Array:
    """Give a 64-bit hash for each of the `rows`, equal for equal ones. `Negatives` has an example."""
    hashes = np.empty(len(rows), np.uint64)
    _hash_rows(rows.values.astype(np.int64), rows.offsets.astype(np.int64), hashes)
    return hashes


@kernel
def _hash_rows(values: Array, offsets: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        state = _STEP
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ (state >> _32) ^ np.uint64(values[at])) * _FIRST + _STEP
        hashes[row] = state


@kernel
def below(keys: Array, row: int, high: int) -> int:
    """The row's next draw from [0, high), for `high` under 2**32. It advances the caller's own copy of the key."""
    keys[row] += _STEP
    return np.int64(((_scramble_one(keys[row]) >> _32) * np.uint64(high)) >> _32)  # type: ignore[return-value]


@kernel
def pick(items: Array, taken: int, size: int, keys: Array, row: int) -> int:
    """One of `items[taken:size]`, which is swapped to `items[taken]` so that the next pick leaves it out."""
    chosen = taken + below(keys, row, size - taken)
    items[taken], items[chosen] = items[chosen], items[taken]
    return items[taken]  # type: ignore[no-any-return]


def permute(positions: Array, size: int | Array, keys: Array | np.uint64) -> Array:
    """What a seeded permutation of `range(size)` holds at these positions, without building it."""
    shuffled = np.empty(len(positions), np.int64)
    sizes, keys = np.full(len(positions), size, np.int64), np.full(len(positions), keys, np.uint64)
    _permute(positions.astype(np.int64), sizes, keys, shuffled)
    return shuffled


@kernel
def _permute(positions: Array, sizes: Array, keys: Array, shuffled: Array) -> None:
    """A Feistel network permutes the next power of four; a value that falls outside the range goes through again."""
    for row in range(len(positions)):
        bits = 3
        while 1 << (2 * bits) < sizes[row]:
            bits += 1
        mask, value = (1 << bits) - 1, positions[row]
        while True:
            left, right = value >> bits, value & mask
            for turn in range(_SHUFFLE_ROUNDS):
                noise = _scramble_one(keys[row] + np.uint64(right * _SHUFFLE_ROUNDS + turn) * _STEP)
                left, right = right, (left + np.int64(noise >> _32)) & mask
            value = (left << bits) | right
            if value < sizes[row] or positions[row] >= sizes[row]:
                break
        shuffled[row] = value
