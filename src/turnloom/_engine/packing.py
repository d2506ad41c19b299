"""Which encoded rows share an output row.

It depends on their lengths alone, so every epoch has the same number of rows, as trainers assume.
"""

import numpy as np
import pyarrow as pa

from turnloom._core.kernel import kernel
from turnloom._core.packed import MASK_GUARD
from turnloom._core.ragged import Array, Ragged, offsets_of
from turnloom._core.recipe import Recipe
from turnloom.errors import SettingsError


def packs_of(recipe: Recipe, encoded: pa.Table) -> Ragged | None:
    """The numbers of the encoded rows in each output row, or None if the recipe does not pack."""
    if recipe.pack_length is None or not len(encoded):
        return None
    columns, lengths = [column for column in recipe.columns() if column != MASK_GUARD], recipe.row_lengths(encoded)
    if fixed := [column.name for column in columns if column.shape != (column.width_name,)]:
        raise SettingsError(f"Packing joins lists, and {' and '.join(fixed)} is none. Make it ragged, or do not pack.")
    assert lengths is not None
    return pack(lengths[str(columns[0].width_name)], recipe.pack_length)


def pack(lengths: Array, room: int) -> Ragged:
    """Packs of at most `room`, in the order of their first items. One item that is longer gets a pack of its own."""
    lengths = np.clip(lengths, 1, room)
    numbers = np.empty(len(lengths), np.int64)  # of each item's pack, from the shortest item to the longest
    left = np.bincount(lengths)
    _fill(left, offsets_of(left), room, numbers)
    pack_of = np.empty_like(numbers)
    pack_of[np.argsort(lengths, kind="stable")] = numbers
    packs = Ragged.from_lengths(np.argsort(pack_of, kind="stable"), np.bincount(pack_of))
    return packs.take(np.argsort(packs.values[packs.offsets[:-1]]))


@kernel
def _fill(left: Array, firsts: Array, room: int, numbers: Array) -> None:
    """Fill one pack after the other. Each starts with the longest item, and takes `_next_length` until none fits."""
    longest, number, free = len(left) - 1, 0, room
    for _ in range(len(numbers)):
        while left[longest] == 0:
            longest -= 1
        length = longest if free == room else _next_length(left, free, longest)
        if length == 0:
            length, number, free = longest, number + 1, room
        left[length] -= 1
        numbers[firsts[length] + left[length]] = number
        free -= length


@kernel
def _next_length(left: Array, free: int, longest: int) -> int:
    """One that fills the pack, alone or with a second. Or else the longest that fits, or 0."""
    if free <= longest and left[free]:
        return free
    for length in range(min(free - 1, longest), (free - 1) // 2, -1):
        if left[length] and left[free - length] > (2 * length == free):
            return length
    for length in range(min(free, longest), 0, -1):
        if left[length]:
            return length
    return 0
