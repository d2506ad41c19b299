"""Orders: which (source, row, copy) stands at each position. Any position can be asked for, with no state."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from turnloom._core.draws import permute
from turnloom._core.ragged import Array, offsets_of, run_starts, spans


class Picks(NamedTuple):
    sources: Array
    rows: Array
    copies: Array


class Order(Protocol):
    def __len__(self) -> int: ...

    def at(self, positions: Array) -> Picks: ...


class Sequential:
    """All rows of one source in one copy, then in the next."""

    def __init__(self, rows: int, copies: range) -> None:
        self._rows, self._copies = rows, copies

    def __len__(self) -> int:
        return self._rows * len(self._copies)

    def at(self, positions: Array) -> Picks:
        copies, rows = np.divmod(positions, self._rows)
        return Picks(np.zeros_like(rows), rows, self._copies.start + copies)


class Shuffled:
    """A seeded permutation of another order. It is never held in memory."""

    def __init__(self, inner: Order, key: np.uint64) -> None:
        self._inner, self._key = inner, key

    def __len__(self) -> int:
        return len(self._inner)

    def at(self, positions: Array) -> Picks:
        return self._inner.at(permute(positions, len(self), self._key))


class ShuffledUnits:
    """The same for the runs of positions that begin at `starts`, each of which stays together."""

    def __init__(self, inner: Order, key: np.uint64, starts: Array) -> None:
        chosen = permute(np.arange(len(starts)), len(starts), key)
        self._inner, self._positions = inner, spans(starts[chosen], np.diff(starts, append=len(inner))[chosen])

    def __len__(self) -> int:
        return len(self._inner)

    def at(self, positions: Array) -> Picks:
        return self._inner.at(self._positions[positions])


class Passes:
    """These `places` of the endless order in which a source is gone through again and again, a copy at a time."""

    def __init__(self, source: int, rows: int, order_of_copy: Callable[[int], Order], places: range) -> None:
        self._source, self._rows, self._order_of_copy, self._places = source, rows, order_of_copy, places

    def __len__(self) -> int:
        return len(self._places)

    def at(self, positions: Array) -> Picks:
        copies, inner = np.divmod(self._places.start + positions, self._rows)
        return _picked(copies, inner, self._order_of_copy)._replace(sources=np.full(len(positions), self._source))


class Listed:
    """An order that is held in memory, as a matrix of field by position."""

    def __init__(self, picks: Array) -> None:
        self._picks = picks

    def __len__(self) -> int:
        return int(self._picks.shape[1])

    def at(self, positions: Array) -> Picks:
        return Picks(*self._picks[:, positions])


class Chained:
    """One order after the other."""

    def __init__(self, orders: Sequence[Order]) -> None:
        self._orders, self._starts = orders, offsets_of(np.array([len(order) for order in orders]))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def at(self, positions: Array) -> Picks:
        owners = self._starts.searchsorted(positions, "right") - 1
        return _picked(owners, positions - self._starts[owners], self._orders.__getitem__)


class Interleaved:
    """Several orders spread evenly over one, so that any stretch of it has about the same shares as the whole."""

    def __init__(self, orders: Sequence[Order]) -> None:
        self._orders = [order for order in orders if len(order)]

    def __len__(self) -> int:
        return sum(map(len, self._orders))

    def at(self, positions: Array) -> Picks:
        owners, inner = np.empty((2, len(positions)), np.int64)
        waiting, total = np.arange(len(positions)), len(self)
        for owner, order in enumerate(self._orders):
            # This order has had its share of the positions before each. It takes those at which that share grows.
            before = positions * len(order) // total
            is_own = (positions + 1) * len(order) // total > before
            owners[waiting[is_own]], inner[waiting[is_own]] = owner, before[is_own]
            waiting, positions, total = waiting[~is_own], (positions - before)[~is_own], total - len(order)
        return _picked(owners, inner, self._orders.__getitem__)


def in_file_order(inner: Order) -> Order:
    """The rows that an order picks from one source, by copy and then by row."""
    picks = inner.at(np.arange(len(inner)))
    return Listed(np.stack(picks)[:, np.lexsort((picks.rows, picks.copies))])


def units_together(inner: Order, units: Sequence[Array | None]) -> Order:
    """Another order, with the rows of each unit moved up to its first. `units` has each source's, by row."""
    moved_to = np.arange(len(inner))
    picks = inner.at(moved_to)
    for source, unit_of in enumerate(units):
        own = np.flatnonzero(picks.sources == source)
        if unit_of is not None:
            starts = np.union1d(run_starts(unit_of[picks.rows[own]]), run_starts(picks.copies[own]))
            moved_to[own] = np.repeat(own[starts], np.diff(starts, append=len(own)))
    return Listed(np.stack(picks)[:, np.argsort(moved_to, kind="stable")])


def _picked(owners: Array, positions: Array, order_of: Callable[[int], Order]) -> Picks:
    picks = np.empty((len(Picks._fields), len(positions)), np.int64)
    for owner in np.unique(owners):
        picks[:, owners == owner] = order_of(int(owner)).at(positions[owners == owner])
    return Picks(*picks)
