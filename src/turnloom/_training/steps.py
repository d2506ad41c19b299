"""Cutting an epoch into global batches, and each of those into one slice a rank."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from turnloom._training.feeds import Block, Feed, Place
from turnloom._training.lanes import lane_bounds

_RUN_ROWS = 512  # small batches are assembled several at a time, since a call costs as much as 200 rows
_LANE_ROWS = 128  # and each lane is a call of its own
# How many batches are grouped at a time. Saved states count in these runs, so the numbers are part of their format.
_GROUPED_BATCHES, _FEWEST_GROUPED_BATCHES, _GROUPED_ROWS = 128, 4, 16384


class Position(NamedTuple):
    """The next row of the epoch. It counts the rows of all ranks, so any number of ranks can go on from it."""

    shard: int = 0
    block: int = 0
    row: int = 0
    grouped: int = 0  # batches already handed out, of the run that begins at this row


class Piece(NamedTuple):
    block: Block
    start: int
    stop: int


class Step(NamedTuple):
    pieces: list[Piece]  # the rows that this rank assembles
    rows: int  # of all ranks
    after: Position
    is_last: bool = False


class Run(NamedTuple):
    """Steps that are assembled together, and with grouping trade their rows."""

    slicing: "Slicing"
    epoch: int
    start: Position
    steps: list[Step]


@dataclass(frozen=True)
class Slicing:
    """Every rank takes every step, so an epoch's last rows need care where they are fewer than the ranks.

    They join the batch before them. If there is none, ranks that would have no row repeat one. With `first_come`, any
    short batch goes to the first ranks instead, and each of the others gets a spare row, as an evaluation expects.
    """

    batch_size: int
    rank: int
    world_size: int
    drop_last: bool
    groups: bool = False
    lanes: int | None = None
    first_come: bool = False

    @property
    def global_size(self) -> int:
        return self.batch_size * self.world_size

    @property
    def assembles_all(self) -> bool:
        """To group a global batch, a rank must know the lengths of all its rows. Lanes are grouped each by itself."""
        return self.groups and not self.lanes

    def count(self, rows: int) -> int:
        full, rest = divmod(rows, self.global_size)
        return full + bool(rest and not self.drop_last and not (full and self._joins(rest)))

    def share(self, rows: int) -> slice:
        """This rank's part of a global batch of so many rows. It is never empty."""
        if self.first_come:
            start = self.rank * self.batch_size
            return slice(start, min(start + self.batch_size, rows)) if start < rows else slice(0, 1)
        even = self._even_share(rows)
        return slice(even.start, max(even.stop, even.start + 1))

    def _even_share(self, rows: int) -> slice:
        return slice(rows * self.rank // self.world_size, rows * (self.rank + 1) // self.world_size)

    def runs(self, feed: Feed, epoch: int, start: Position) -> Iterator[Run]:
        size = max(_RUN_ROWS // self.batch_size, _LANE_ROWS * (self.lanes or 0) // self.global_size, 1)
        if self.groups:
            size = max(min(_GROUPED_ROWS // self.global_size, _GROUPED_BATCHES), _FEWEST_GROUPED_BATCHES)
        steps = self._steps(feed, epoch, start)
        while run := list(itertools.islice(steps, size)):
            yield Run(self, epoch, start, run)
            start = run[-1].after

    def _steps(self, feed: Feed, epoch: int, start: Position) -> Iterator[Step]:
        whole = (self._by_lane if self.lanes else self._in_order)(feed, epoch, start)
        kept = (step for step in whole if step.rows == self.global_size or not self.drop_last)
        for number, (step, following) in enumerate(itertools.pairwise(itertools.chain(kept, [None]))):
            assert step is not None
            own = self._own(step, self.share(step.rows))
            # The first steps of a resumed run may have been handed out already, by fewer ranks.
            if following and self._joins(following.rows) and number >= start.grouped:
                more = self._own(following, self._even_share(following.rows))
                yield Step(own + more, step.rows + following.rows, following.after, True)
                return
            yield Step(own, step.rows, step.after, following is None)

    def _own(self, step: Step, share: slice) -> list[Piece]:
        return step.pieces if self.assembles_all else _part(step.pieces, share)

    def _joins(self, rows: int) -> bool:
        return rows < self.world_size and not self.first_come

    def _in_order(self, feed: Feed, epoch: int, position: Position) -> Iterator[Step]:
        first = Place(position.shard, position.block)
        pieces: list[Piece] = []
        held = 0
        for block in feed.blocks(epoch, first):
            start = position.row if block.place == first else 0
            while start < block.size:
                stop = min(start + self.global_size - held, block.size)
                pieces.append(Piece(block, start, stop))
                held, start = held + stop - start, stop
                if held == self.global_size:
                    yield Step(pieces, held, Position(*block.place, stop))
                    pieces, held = [], 0
        if held:
            yield Step(pieces, held, Position(*pieces[-1].block.place, pieces[-1].stop))

    def _by_lane(self, feed: Feed, epoch: int, position: Position) -> Iterator[Step]:
        """The feed is one block, and a lane is a stretch of it. A rank's share of a batch is that of its lanes."""
        assert self.lanes is not None
        (block,) = feed.blocks(epoch, Place(0, 0))
        bounds, each = lane_bounds(block.size, self.lanes), self.global_size // self.lanes
        for done in range(position.row, block.size, self.global_size):
            into, rows = done // self.lanes, min(self.global_size, block.size - done)
            lanes = itertools.pairwise(bounds)
            pieces = [Piece(block, start + into, min(start + into + each, stop)) for start, stop in lanes]
            yield Step(pieces, rows, Position(row=done + rows))


def _part(pieces: list[Piece], share: slice) -> list[Piece]:
    own, low, high = [], share.start, share.stop
    for block, start, stop in pieces:
        if max(low, 0) < min(high, stop - start):
            own.append(Piece(block, start + max(low, 0), min(start + high, stop)))
        low, high = low - (stop - start), high - (stop - start)
    return own
