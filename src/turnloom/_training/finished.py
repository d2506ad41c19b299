"""A finished output as a feed. It is read and shuffled as much at a time as memory can be expected to hold."""

import itertools
import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from turnloom._core.columns import Batch, batch_columns, batch_rows, gathered, stacked, taken
from turnloom._core.draws import key_of
from turnloom._core.hashing import digest
from turnloom._core.packed import MASK_GUARD
from turnloom._core.ragged import Array, offsets_of, run_starts
from turnloom._core.recipe import SideFiles
from turnloom._formats.base import StoredBlock
from turnloom._output import llama_factory
from turnloom._output.manifest import CARD, SKIPPED, Output
from turnloom._training.feeds import Block, Feed, Place
from turnloom._training.grouping import shuffled_runs

# The size of a default shard. The order depends on it, so it is part of the format of saved states.
BUFFER_BYTES = 256 << 20


class _Stretch(NamedTuple):
    """Rows that follow each other in a shard. With a `block`, they can be read without those before them."""

    shard: int
    rows: range
    block: StoredBlock | None = None


class _Plan(NamedTuple):
    epoch: int
    buffers: list[list[_Stretch]]
    starts: Array  # of each buffer, among the epoch's rows


class FinishedFeed(Feed):
    """One block. Its order is that of buffers, each of which is filled from anywhere in the output and shuffled.

    With `keeps_units`, a buffer is shuffled unit by unit.
    """

    assembles = False

    def __init__(self, output: Output, split: str, seed: int, shuffle: bool, keeps_units: bool = False) -> None:
        super().__init__(seed, shuffle)
        self._output, self._name, self._shards = output, split, output.shards(split)
        entry, stored = output.manifest["splits"][split], batch_columns(output.formats[split].stored_columns())
        self.columns = [replace(own, mask=entry["masks"].get(own.name)) for own in stored if own != MASK_GUARD]
        self.rows: int = entry["written"]
        self._unit = entry["unit"] if keeps_units else None
        self.has_units, self.is_packed, self.has_trees = self._unit is not None, entry["packed"], "trees" in entry
        self._plan: _Plan | None = None
        self._held: tuple[list[_Stretch], Batch] | None = None
        self._cursor: _Cursor | None = None

    def side_files(self) -> SideFiles:
        def copy(path: str, sink: IO[bytes]) -> None:
            with self._output.folder.open(path) as source:
                shutil.copyfileobj(source, sink)

        paths = (path for path in self._output.manifest["files"] if path not in (CARD, SKIPPED))
        return {path: partial(copy, path) for path in paths if not llama_factory.is_its_file(path)}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None, "_cursor": None}

    def blocks(self, epoch: int, first: Place) -> Iterator[Block]:
        yield Block(Place(0, 0), self.rows)

    def make(self, epoch: int, block: Block, positions: Array) -> Batch:
        if self._plan is None or self._plan.epoch != epoch:
            self._plan = self._planned(epoch)
        _, buffers, starts = self._plan

        def of_buffer(number: int, indices: Array) -> Batch:
            rows, places = self._filled(buffers[number]), positions[indices] - starts[number]
            size = int(starts[number + 1] - starts[number])
            if self._unit is None or not self.shuffle:
                return taken(self.columns, rows, self._order(size, places, epoch, 0, number))
            bounds, key = np.append(run_starts(rows[self._unit]), size), key_of(self.seed, epoch, 0, number)
            return taken(self.columns, rows, shuffled_runs(bounds, key, pins_ends=True)[places])

        return gathered(self.columns, starts.searchsorted(positions, "right") - 1, of_buffer)

    def units(self, epoch: int, parts: Iterable[tuple[Block, Array]], made: Batch) -> Array:
        return np.asarray(made[str(self._unit)])

    def for_scoring(self, in_order: bool) -> Feed:
        return FinishedFeed(self._output, self._name, self.seed, shuffle=False) if in_order else self

    @property
    def data_digest(self) -> str:
        return digest([shard["xxh3"] for shard in self._shards])

    @property
    def origin(self) -> dict[str, Any]:
        return {"shards": self._shards}

    def _planned(self, epoch: int) -> _Plan:
        format = self._output.formats[self._name]
        room = max(BUFFER_BYTES // format.row_bytes, 1) if self.shuffle else format.block_rows
        count = math.ceil(self.rows / room)
        if count > 1 and self.shuffle and not self.has_units and not self._output.why_no_blocks(self._name):
            stored = self._stored_blocks()
            stretches = [stored[at] for at in self._order(len(stored), np.arange(len(stored)), "blocks", epoch)]
        else:  # whole shards, which also keep a unit whole where a block ends inside it
            shards = np.arange(len(self._shards))
            order = self._order(len(shards), shards, "shards", epoch) if count > 1 else shards
            stretches = [
                _Stretch(shard, rows) for shard in order.tolist() for rows in _cut(self._shards[shard]["rows"], room)
            ]
        # Buffers are of one size, since a last one of a single block would mix nothing.
        firsts = offsets_of(np.array([len(stretch.rows) for stretch in stretches], np.int64))
        bounds = np.append(run_starts((firsts[:-1] + firsts[1:]) // 2 * count // max(self.rows, 1)), len(stretches))
        return _Plan(epoch, [stretches[start:stop] for start, stop in itertools.pairwise(bounds)], firsts[bounds])

    def _stored_blocks(self) -> list[_Stretch]:
        return [
            _Stretch(number, block.rows, block)
            for number, shard in enumerate(self._shards)
            for block in self._output.blocks(self._name, shard)
        ]

    def _filled(self, stretches: list[_Stretch]) -> Batch:
        if self._held is None or self._held[0] != stretches:
            self._held = None  # so that memory holds one buffer, and below one column twice
            parts = [part for stretch in stretches for part in self._read(stretch)]
            rows: Batch = {}
            for column in self.columns:
                rows |= stacked([column], [{column.name: part.pop(column.name)} for part in parts])
            self._held = stretches, rows
        return self._held[1]

    def _read(self, stretch: _Stretch) -> list[Batch]:
        shard = self._shards[stretch.shard]
        if stretch.block:
            return [self._output.read_block(self._name, shard, stretch.block)]
        cursor, self._cursor = self._cursor, None  # one that has failed is not used again
        if cursor is None or cursor.shard is not shard or cursor.position > stretch.rows.start:
            cursor = _Cursor(self._output, self._name, shard)
        parts, self._cursor = cursor.read(stretch.rows), cursor
        return parts


class _Cursor:
    """Reads a shard from its start, and only forward."""

    def __init__(self, output: Output, split: str, shard: dict[str, Any]) -> None:
        self.shard, self.position = shard, 0
        self._columns, self._batches = output.formats[split].stored_columns(), output.read(split, shard)
        self._batch: Batch = {}
        self._held = range(0)  # the rows of that batch

    def read(self, rows: range) -> list[Batch]:
        parts, self.position = [], rows.start
        while self.position < rows.stop:
            while self._held.stop <= self.position:
                self._batch = next(self._batches)
                self._held = range(self._held.stop, self._held.stop + batch_rows(self._columns, self._batch))
            start, self.position = self.position, min(rows.stop, self._held.stop)
            wanted = slice(start - self._held.start, self.position - self._held.start)
            parts.append(taken(batch_columns(self._columns), self._batch, wanted))
        if self.position == self.shard["rows"]:
            self._batch = next(self._batches, {})  # the reader checks the shard's end, and closes it
        return parts


def _cut(rows: int, most: int) -> list[range]:
    count = math.ceil(rows / most)
    return [range(rows * part // count, rows * (part + 1) // count) for part in range(count)]
