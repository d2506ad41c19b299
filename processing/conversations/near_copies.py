"""Conversations that are rewordings of each other. MinHash proposes earlier rows, and their words decide."""

from typing import NamedTuple

import numpy as np

from turnloom._core.draws import combine, hash_rows
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged
from turnloom.processing.conversations.wording import Wording

_BANDS, _BAND_SIZE = 16, 4  # two rows with a quarter of their words changed share a band nine times in ten
_LATEST = 4
_FEWEST_WORDS = 8
_SMALL_EDIT = 3  # words
_WORD_CODES = 1 << 16
_ROW_BITS = np.uint64(32)


class _Rows(NamedTuple):
    """16 bits of each word, and the offsets of turns among words and of rows among turns."""

    words: Array
    turns: Array
    rows: Array
    settings: Array


class NearCopies:
    """Remembers 2 bytes for each word, 8 for each turn and about 150 for each row.

    A row is compared with the few latest earlier ones in each of its bands, so time does not grow with a band's size.
    """

    def __init__(self) -> None:
        self._held = _Rows(np.zeros(0, np.uint16), np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(0, np.uint64))
        self._sizes = [0, 1, 1, 0]
        self._runs: list[Array] = []  # each sorted, of a band's hash above a row's number; earlier rows first

    def add(self, batch: Wording) -> Array:
        """Flag the rows that reword an earlier one, and remember them all."""
        first, own, (rows, keys) = self._sizes[-1], _rows_of(batch), _bands(batch)
        keys |= (first + rows).astype(np.uint64)
        ends = (0, self._sizes[0], self._sizes[1] - 1, 0)
        parts = (own.words, own.turns[1:] + ends[1], own.rows[1:] + ends[2], own.settings)
        self._held = _Rows(*map(_appended, self._held, self._sizes, parts))
        self._sizes = [size + len(part) for size, part in zip(self._sizes, parts, strict=True)]
        self._runs.append(np.sort(keys))
        while len(self._runs) > 1 and len(self._runs[-2]) <= 2 * len(self._runs[-1]):
            self._runs[-2:] = [np.sort(np.concatenate(self._runs[-2:]), kind="stable")]
        return self._verified(own, rows, keys)

    def find(self, batch: Wording) -> Array:
        """Flag the rows that reword one which was added."""
        rows, keys = _bands(batch)
        return self._verified(_rows_of(batch), rows, keys | np.uint64(0xFFFFFFFF))

    def _verified(self, own: _Rows, rows: Array, keys: Array) -> Array:
        order = np.argsort(keys)  # searches in order stay in the processor's cache
        rows, keys, earlier = rows[order], keys[order, None], np.full((len(keys), _LATEST), -1)
        for run in filter(len, self._runs):
            before = run.take(run.searchsorted(keys) - np.arange(1, _LATEST + 1), mode="wrap")
            is_in_band = (before < keys) & (before >> _ROW_BITS == keys >> _ROW_BITS)
            hit = np.flatnonzero(is_in_band[:, 0])
            more = np.where(is_in_band[hit], before[hit].astype(np.uint32).astype(np.int64), -1)
            earlier[hit] = np.sort(np.hstack([earlier[hit], more]))[:, -_LATEST:]
        rows, earlier = np.divmod(np.unique((rows[:, None] << 32 | earlier)[earlier >= 0]), 1 << 32)
        is_alike, found = own.settings[rows] == self._held.settings[earlier], np.zeros(len(own.settings), bool)
        _verify(*own[:3], *self._held[:3], rows[is_alike], earlier[is_alike], np.zeros(_WORD_CODES, np.int64), found)
        return found


def _rows_of(batch: Wording) -> _Rows:
    return _Rows(
        batch.words.values.astype(np.uint16),
        batch.words.offsets,
        batch.turns.offsets,
        batch.settings + batch.scores,
    )


def _bands(batch: Wording) -> tuple[Array, Array]:
    """A row's number and, in the upper 32 bits, a hash for each band of each row that is long enough."""
    import rensa

    # A word counts with its turn's place, so that a chat's overlapping rows are not alike.
    placed = Ragged(combine(batch.words.values, batch.turns.places[batch.words.rows]), batch.words.offsets)
    by_row = placed.merge(batch.turns.offsets)
    by_row = by_row.take(rows := np.flatnonzero(by_row.lengths >= _FEWEST_WORDS))
    sketch = rensa.RMinHash.digest_matrix_from_flat_token_hashes
    minima = np.array(
        sketch(by_row.values, by_row.offsets.astype(np.uint64), _BANDS * _BAND_SIZE, 0).to_rows(), np.int64
    )
    bands, rows = hash_rows(Ragged(minima.ravel(), np.arange(0, minima.size + 1, _BAND_SIZE))), np.repeat(rows, _BANDS)
    return rows, combine(bands, (batch.settings + batch.scores)[rows]) >> _ROW_BITS << _ROW_BITS


def _appended(buffer: Array, size: int, values: Array) -> Array:
    if size + len(values) > len(buffer):
        buffer, old = np.empty(2 * (size + len(values)), buffer.dtype), buffer
        buffer[:size] = old[:size]
    buffer[size : size + len(values)] = values
    return buffer


@kernel
def _verify(
    words: Array,
    turns: Array,
    rows: Array,
    other_words: Array,
    other_turns: Array,
    other_rows: Array,
    firsts: Array,
    seconds: Array,
    counts: Array,
    found: Array,
) -> None:
    """A rewording changes at most a quarter of the words, and fewer in a short row.

    In each turn, what lies between the first change and the last is a few words, or still mostly the same. So two
    items under one long instruction are no copies. Nor are two different answers, however short, or a problem
    with other numbers.
    """
    for pair in range(len(firsts)):
        row, other = firsts[pair], seconds[pair]
        size, total, changed, is_alike = rows[row + 1] - rows[row], 0, 0, not found[row]
        for place in range(size if is_alike else 0):
            turn, other_turn = rows[row] + place, other_rows[other] + place
            one, two = (
                words[turns[turn] : turns[turn + 1]],
                other_words[other_turns[other_turn] : other_turns[other_turn + 1]],
            )
            length, (span, lost, has_other_numbers) = max(len(one), len(two)), _changes(one, two, counts)
            total, changed = total + length, changed + lost
            is_response, most = place == size - 1, max(length / 3, min(length / 2, _SMALL_EDIT))
            if has_other_numbers or lost > max(_SMALL_EDIT, span / 2) or (is_response and lost > most):
                is_alike = False
                break
        found[row] |= is_alike and changed <= min(total / 4, (total - _FEWEST_WORDS) / 3)


@kernel
def _changes(one: Array, two: Array, counts: Array) -> tuple[int, int, bool]:
    """The longer text's words between the first change and the last, and how many of those the other lacks.

    Also whether each has a number that the other lacks.
    """
    gained = dropped = 0
    shorter, start, end, shared = min(len(one), len(two)), 0, 0, 0
    while start < shorter and one[start] == two[start]:
        start += 1
    while end < shorter - start and one[len(one) - 1 - end] == two[len(two) - 1 - end]:
        end += 1
    for at in range(start, len(one) - end):
        counts[one[at]] += 1
    for at in range(start, len(two) - end):
        if counts[two[at]]:
            counts[two[at]] -= 1
            shared += 1
        else:
            gained += two[at] & 1
    for at in range(start, len(one) - end):
        dropped += counts[one[at]] * (one[at] & 1)
        counts[one[at]] = 0
    span = max(len(one), len(two)) - start - end
    return span, span - shared, gained > 0 and dropped > 0
