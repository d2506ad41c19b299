"""A finished output that is read a block at a time, so that a rank reads only its own rows."""

from typing import NamedTuple

import numpy as np

from turnloom._core.columns import Batch, gathered, taken
from turnloom._core.ragged import Array, offsets_of
from turnloom._output.manifest import Output
from turnloom._training.feeds import Block
from turnloom._training.finished import FinishedFeed
from turnloom.errors import SettingsError


def lane_bounds(rows: int, lanes: int) -> list[int]:
    return [rows * lane // lanes for lane in range(lanes + 1)]


class _Epoch(NamedTuple):
    number: int
    blocks: Array  # in this epoch's order
    starts: Array  # of each, among the epoch's rows
    read: dict[int, Batch]  # by place in `blocks`


class LanesFeed(FinishedFeed):
    """The stored blocks of all shards in one seeded order, each with its rows shuffled. A lane is a stretch of that."""

    def __init__(self, output: Output, split: str, seed: int, shuffle: bool, lanes: int) -> None:
        super().__init__(output, split, seed, shuffle)
        if problem := output.why_no_blocks(split):
            raise SettingsError(f"lanes reads parts of shards, and {output.folder.name} {problem}, or leave lanes out.")
        self._lanes, self._stored = lanes, self._stored_blocks()
        self._sizes = np.array([len(block.rows) for block in self._stored], np.int64)
        self._epoch: _Epoch | None = None

    def make(self, epoch: int, block: Block, positions: Array) -> Batch:
        if self._epoch is None or self._epoch.number != epoch:
            order = self._order(len(self._stored), np.arange(len(self._stored)), "blocks", epoch)
            self._epoch = _Epoch(epoch, order, offsets_of(self._sizes[order]), {})
        _, blocks, starts, read = self._epoch
        places = starts.searchsorted(positions, "right") - 1
        # The block in which a lane begins is also the one in which the lane before it ends.
        shared = starts.searchsorted(lane_bounds(block.size, self._lanes), "right") - 1
        for place in read.keys() - {*np.unique(places).tolist(), *shared.tolist()}:
            del read[place]

        def of_block(place: int, indices: Array) -> Batch:
            number = int(blocks[place])
            if place not in read:
                (read[place],) = self._read(self._stored[number])
            rows = self._order(self._sizes[number], positions[indices] - starts[place], "rows", epoch, number)
            return taken(self.columns, read[place], rows)

        return gathered(self.columns, places, of_block)
