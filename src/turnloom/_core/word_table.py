"""Looking words up where they stand in a text. Arrow would first copy them, and build its table anew for each batch."""

import copy

import numpy as np

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, read_only

_SHORT = 7  # bytes. Such a word and its length fit one key, so equal keys are equal words.
_LONG_MARK, _SPREAD, _HALF = np.uint64(1 << 63), np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class WordTable:
    """Open addressing, at most half full. Of a word that is listed twice, the later number counts."""

    def __init__(self, words: Ragged) -> None:
        self.words = words
        self._slots = np.zeros((2 << len(words).bit_length(), 2), np.uint64)  # a key, and its word's number plus 1
        self._look(self.words.values, words.offsets[:-1], words.offsets[1:], first=0)

    def extended(self, more: Ragged) -> "WordTable":
        """A new table, so that other threads can go on with this one."""
        words = Ragged.stack([self.words, more])
        if 2 * len(words) > len(self._slots):
            return WordTable(words)
        table, first = copy.copy(self), len(self.words)
        table.words, table._slots = words, self._slots.copy()
        table._look(table.words.values, words.offsets[first:-1], words.offsets[first + 1 :], first)
        return table

    def find(self, text: Array, starts: Array, ends: Array) -> Array:
        """The number of the word in each stretch of these bytes, or -1."""
        return self._look(text, starts, ends, first=-1)

    def _look(self, text: Array, starts: Array, ends: Array, first: int) -> Array:
        """With a `first` number of 0 or more, the words are added under that and the next ones."""
        found = np.empty(len(starts), np.int32)
        starts, ends = np.ascontiguousarray(starts), np.ascontiguousarray(ends)
        _look_up(_eights(text), starts, ends, _eights(self.words.values), self.words.offsets, self._slots, first, found)
        return found


def _eights(text: Array) -> Array:
    """The eight bytes from each place on, as one number. A loop over a word's bytes would mispredict its end."""
    text = np.ascontiguousarray(text) if len(text) > 8 else np.pad(text, (0, 9 - len(text)))
    return read_only(np.ndarray(len(text) - 7, "<u8", text, strides=(1,)))


@kernel
def _bytes_at(text: Array, start: int, size: int) -> np.uint64:
    """Up to seven, with their number above them."""
    place = min(start, len(text) - 1)
    own = text[np.uint64(place)] >> np.uint64(8 * min(start - place, _SHORT))
    return own & np.uint64((1 << 8 * size) - 1) | np.uint64(size << 56)  # type: ignore[no-any-return]


@kernel
def _key(text: Array, start: int, end: int) -> np.uint64:
    key = _bytes_at(text, start, min(end - start, _SHORT))
    for at in range(start + _SHORT, end, _SHORT):
        key = (key ^ key >> _HALF) * _SPREAD + _bytes_at(text, at, min(end - at, _SHORT)) | _LONG_MARK
    return key


@kernel
def _look_up(
    text: Array, starts: Array, ends: Array, words: Array, offsets: Array, slots: Array, first: int, found: Array
) -> None:
    for place in range(len(starts)):
        start, size = starts[place], ends[place] - starts[place]
        key = _key(text, start, start + size)
        slot = np.int64(((key ^ key >> _HALF) * _SPREAD) >> _HALF) & (len(slots) - 1)
        while slots[slot, 1]:
            number, is_same = np.int64(slots[slot, 1]) - 1, slots[slot, 0] == key
            if is_same and size > _SHORT:
                is_same = offsets[number + 1] - offsets[number] == size
                for at in range(0, size if is_same else 0, _SHORT):
                    part = min(size - at, _SHORT)
                    is_same &= _bytes_at(words, offsets[number] + at, part) == _bytes_at(text, start + at, part)
            if is_same:
                break
            slot = (slot + 1) & (len(slots) - 1)
        found[place] = np.int64(slots[slot, 1]) - 1
        if first >= 0:
            slots[slot, 0], slots[slot, 1] = key, first + place + 1
