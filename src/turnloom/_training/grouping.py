"""Putting rows of like length into the same batches.

A row may have several lengths, such as one for each of its views. So the rows are halved again and again, each time
by the length that tells most about all of them. Only integers are added up, so that every rank finds the same order.
"""

from collections.abc import Iterator

import numpy as np

from turnloom._core.draws import permute
from turnloom._core.ragged import Array, offsets_of, run_starts, spans


def grouped(lengths: Array, units: Array | None, batch_size: int, key: np.uint64 | None) -> Array:
    """An order of the rows, which fill whole batches. With a `key`, the batches are shuffled.

    `lengths` is a matrix of row by view. Neighbours with equal `units` stay neighbours. The first and the last unit
    stay in their places, since they may go on outside these rows.
    """
    firsts = np.arange(len(lengths)) if units is None else run_starts(units)
    sizes, pinned = np.diff(firsts, append=len(lengths)), int(units is not None)
    order = np.arange(len(firsts))
    free = order[pinned : len(order) - pinned]
    if len(free):
        longest = np.maximum.reduceat(lengths.astype(np.int64), firsts)
        free[:] = np.concatenate(list(_halved(free, pinned * sizes[0], longest, sizes, batch_size)))
    rows = spans(firsts[order], sizes[order])
    if key is None:
        return rows
    return rows[shuffled_runs(_cuts(offsets_of(sizes[order]), batch_size), key, pins_ends=bool(pinned))]


def shuffled_runs(bounds: Array, key: np.uint64, pins_ends: bool) -> Array:
    """The positions up to the last of `bounds`, with the runs between them in a seeded order."""
    runs = np.arange(len(bounds) - 1)
    moving = runs[1:-1] if pins_ends else runs
    moving[:] = moving[permute(np.arange(len(moving)), len(moving), key)]
    return spans(bounds[runs], np.diff(bounds)[runs])


def _cuts(unit_bounds: Array, batch_size: int) -> Array:
    """Where batches can be parted: batches that share a unit move as one."""
    cuts: Array = unit_bounds[unit_bounds % batch_size == 0]
    if len(cuts) <= 2:
        # Every batch may share one, as with pairs after a single row. Each cut then spoils a batch, so make fewer.
        in_step = unit_bounds[(unit_bounds - unit_bounds[1]) % batch_size == 0]
        cuts = np.union1d(cuts, in_step[::4])
    return cuts


def _halved(members: Array, start: int, lengths: Array, sizes: Array, batch_size: int) -> Iterator[Array]:
    """These units, whose rows begin at `start`, in runs that each lie in about one batch."""
    members = members[np.argsort(lengths[members, _most_telling(lengths[members])], kind="stable")]
    ends = start + np.cumsum(sizes[members])
    first_batch, last_batch = start // batch_size, (ends[-1] - 1) // batch_size
    if first_batch == last_batch or len(members) == 1 or lengths.shape[1] == 1:
        yield members
        return
    middle = (first_batch + last_batch + 1) // 2 * batch_size
    half = min(int(ends.searchsorted(middle)) + 1, len(members) - 1)
    yield from _halved(members[:half], start, lengths, sizes, batch_size)
    yield from _halved(members[half:], ends[half - 1], lengths, sizes, batch_size)


def _most_telling(lengths: Array) -> int:
    """The view by which to sort: the one whose spread carries the most spread of all views with it."""
    centred = lengths - lengths.sum(axis=0) // len(lengths)
    together = centred.T @ centred
    return int(np.argmax(np.abs(together).sum(axis=0) / np.sqrt(together.diagonal() + 1)))
