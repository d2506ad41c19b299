"""Whether a stream's shards, read one by one, give the rows that the stream itself does.

`IterableDataset.shard` pushes every transform down to each shard, so `take(6)` becomes a few rows of each. `datasets`
has no public way to ask about a stream's transforms, so this looks at its private ones. What it does not know is read
as one shard, which is always right.
"""

from enum import IntEnum
from typing import Any

import datasets


class Shards(IntEnum):
    OTHER_ROWS = 0
    SAME_ROWS = 1  # in another order
    SAME_ORDER = 2


_SOURCES = {"ExamplesIterable", "ArrowExamplesIterable"}
_SHUFFLES = {"BufferShuffledExamplesIterable", "InterleavedShardsExamplesIterable"}
_ROW_BY_ROW = {
    *("MappedExamplesIterable", "FilteredExamplesIterable", "FormattedExamplesIterable", "SelectColumnsIterable"),
    *("RebatchedArrowExamplesIterable", "VerticallyConcatenatedMultiSourcesExamplesIterable"),
}


def what_shards_give(data: datasets.IterableDataset) -> Shards:
    if getattr(data, "_distributed", True):  # it is one node's part
        return Shards.OTHER_ROWS
    found = _of_step(getattr(data, "_ex_iterable", None))
    return min(found, Shards.SAME_ROWS) if data.epoch else found  # an epoch reorders the shards


def _of_step(step: Any) -> Shards:
    kind = type(step).__name__
    if kind in _SOURCES:
        return Shards.SAME_ORDER
    counts_rows = getattr(step, "with_indices", False) or getattr(step, "drop_last_batch", False)
    if kind not in _SHUFFLES | _ROW_BY_ROW or counts_rows:
        return Shards.OTHER_ROWS
    below = getattr(step, "ex_iterables", None) or [getattr(step, "ex_iterable", None)]
    return min(Shards.SAME_ROWS if kind in _SHUFFLES else Shards.SAME_ORDER, *map(_of_step, below))
