"""Samples that start alike, as trees in which what they share stands once.

A tree is its samples one after the other, each less the prefix that it has in common with the one before. A sample
keeps for itself every token from the one that predicts its first label. So each label still follows the token that
predicts it, as a model's own loss assumes, and counts as often as it does in the separate samples.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import slices
from turnloom._core.counts import counted
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, numbers, read_only, spans
from turnloom._core.recipe import SOURCE_ROW
from turnloom.processing._shared.labels import IGNORED

_TOKENS_AT_ONCE = 1 << 22
# Large trees leave gaps in their rows. A prefix of less than this share of a row, such as a template's header, is not
# worth them.
_LEAST_SHARE = 1 / 64


def trees_of(samples: pa.Table, room: int, counts: Counter[str]) -> Iterator[pa.Table]:
    """Trees of at most `room` tokens, in the order of their earliest samples."""
    ids, labels = Ragged.from_arrow(samples["input_ids"]), Ragged.from_arrow(samples["labels"])
    order, shared = _by_prefix(ids), np.zeros(len(ids), np.int64)
    _find_shared(read_only(ids.values), read_only(labels.values), ids.offsets, order, shared)
    is_root = np.zeros(len(ids), bool)
    _choose_roots(ids.lengths[order], shared, room, int(room * _LEAST_SHARE), is_root)
    shared[is_root] = 0
    counts[counted("tokens shared")] += int(shared.sum())

    trees = Ragged(np.arange(len(order)), np.append(np.flatnonzero(is_root), len(order)))
    earliest = np.minimum.reduceat(order, trees.offsets[:-1])
    trees, sources = trees.take(np.argsort(earliest)), numbers(samples[SOURCE_ROW])[np.sort(earliest)]
    own = ids.lengths[order] - shared
    for part in slices(trees.sums(own[trees.values]), _TOKENS_AT_ONCE):
        members = trees.take(np.arange(part.start, part.stop))
        rows, starts, sizes = order[members.values], shared[members.values], own[members.values]
        found = {
            name: column.take(rows).cut(starts, sizes) for name, column in [("input_ids", ids), ("labels", labels)]
        }
        found["position_ids"] = Ragged.from_lengths(spans(starts, sizes).astype(np.int32), sizes)
        columns = {name: column.merge(members.offsets).to_arrow() for name, column in found.items()}
        yield pa.table(columns | {SOURCE_ROW: sources[part]})


def _by_prefix(ids: Ragged) -> Array:
    """In the order of their bytes, each sample has its longest common prefix with a neighbour."""
    buffers = [None, pa.py_buffer(ids.offsets * ids.values.itemsize), pa.py_buffer(ids.values)]
    return numbers(pc.sort_indices(pa.Array.from_buffers(pa.large_binary(), len(ids), buffers))).astype(np.int64)


@kernel
def _find_shared(ids: Array, labels: Array, offsets: Array, order: Array, shared: Array) -> None:
    for at in range(1, len(order)):
        own, other, size = offsets[order[at]], offsets[order[at - 1]], 0
        most = min(offsets[order[at] + 1] - own - 1, offsets[order[at - 1] + 1] - other)
        while size < most and ids[own + size] == ids[other + size] and labels[own + size + 1] == IGNORED:
            size += 1
        shared[at] = size


@kernel
def _choose_roots(lengths: Array, shared: Array, room: int, least: int, is_root: Array) -> None:
    """Cut the samples into runs that fit, at the places where the fewest shared tokens are lost."""
    costs, firsts = np.zeros(len(lengths) + 1, np.int64), np.zeros(len(lengths) + 1, np.int64)
    for stop in range(1, len(lengths) + 1):
        size = 0  # of the samples after `first`
        for first in range(stop - 1, -1, -1):
            if first < stop - 1 and size + lengths[first] > room:
                break
            cost = costs[first] + shared[first] - least
            if first == stop - 1 or cost < costs[stop]:
                costs[stop], firsts[stop] = cost, first
            size += lengths[first] - shared[first]
    stop = len(lengths)
    while stop:
        stop = firsts[stop]
        is_root[stop] = True
