"""From a run of steps to this rank's arrays for each."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from turnloom._core.columns import Batch, batch_columns, stacked
from turnloom._core.draws import key_of
from turnloom._core.ragged import Array, offsets_of, spans
from turnloom._engine.padding import Padding, costs_of, lengths_of
from turnloom._training.feeds import Block, Feed
from turnloom._training.grouping import grouped
from turnloom._training.steps import Position, Run


class Made(NamedTuple):
    arrays: dict[str, Array | list[Any]]
    rows: int  # of all ranks
    after: Position
    is_last: bool


class Batches:
    """As a torch dataset, it is indexed by runs."""

    def __init__(self, feed: Feed, padding: Padding) -> None:
        self._feed, self._padding, self._columns = feed, padding, batch_columns(feed.columns)

    def __getitem__(self, run: Run) -> list[Made]:
        slicing, columns = run.slicing, self._columns
        rows = stacked(columns, [self._feed.make(run.epoch, block, positions) for block, positions in _by_block(run)])
        lengths = lengths_of(columns, rows, masks=slicing.groups or self._padding.cuts)
        sizes = [sum(piece.stop - piece.start for piece in step.pieces) for step in run.steps]
        bounds = offsets_of(np.array(sizes)).tolist()
        order = self._grouped(run, rows, lengths, bounds[-1]) if slicing.groups else None
        made = []
        for number, step in itertools.islice(enumerate(run.steps), run.start.grouped, None):
            chosen: Array | slice = slice(bounds[number], bounds[number + 1])
            after = step.after
            if order is not None:
                chosen = order[chosen][slicing.share(step.rows) if slicing.assembles_all else slice(None)]
                after = after if step is run.steps[-1] else run.start._replace(grouped=number + 1)
            made.append(Made(self._padding.arrays(columns, rows, chosen, lengths), step.rows, after, step.is_last))
        return made

    def _grouped(self, run: Run, made: Batch, lengths: Batch, rows: int) -> Array:
        """An order of the run's rows. Those after the last full batch stay in place, and so stay random."""
        feed, slicing, order = self._feed, run.slicing, np.arange(rows)
        steps = sum(step.rows >= slicing.global_size for step in run.steps)
        if not steps:
            return order
        costs = costs_of(self._columns, lengths)
        key = key_of(feed.seed, "groups", run.epoch, *map(int, run.start[:3])) if feed.shuffle else None
        if slicing.lanes:
            # Lanes cannot see each other's rows. One length and one key make them agree on which batch is how long.
            each, totals = slicing.global_size // slicing.lanes, costs.sum(axis=1, keepdims=True)
            for lane in order[: steps * slicing.batch_size].reshape(steps, -1, each).swapaxes(0, 1):
                own = lane.flatten()
                lane[:] = own[grouped(totals[own], None, each, key)].reshape(steps, each)
            return order
        full, units = steps * slicing.global_size, None
        if feed.has_units:
            units = feed.units(run.epoch, _by_block(run), made)[:full]
        order[:full] = grouped(costs[:full], units, slicing.global_size, key)
        return order


def _by_block(run: Run) -> Iterator[tuple[Block, Array]]:
    pieces = (piece for step in run.steps for piece in step.pieces)
    for _, same in itertools.groupby(pieces, key=lambda piece: piece.block.place):
        blocks, starts, stops = zip(*same, strict=True)
        yield blocks[0], spans(np.array(starts), np.subtract(stops, starts))
