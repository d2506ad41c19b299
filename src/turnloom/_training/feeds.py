"""What a stream draws from. Each feed is a sequence of blocks, and an epoch is all their rows in a seeded order."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch, Column
from turnloom._core.draws import key_of
from turnloom._core.hashing import digest, rows_digest
from turnloom._core.packed import MASK_GUARD
from turnloom._core.ragged import Array
from turnloom._core.recipe import Recipe, SideFiles
from turnloom._engine.chunks import Chunks
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.encoding import warn_of
from turnloom._engine.kept import output_columns
from turnloom._engine.mixture import SOURCE_INDEX
from turnloom._engine.order import Sequential, Shuffled
from turnloom._engine.packing import packs_of
from turnloom._engine.rows import OrderedRows
from turnloom._engine.settings import lasting_settings, side_files
from turnloom._engine.sharding import Shards
from turnloom._engine.sources import SplitSources

_HEAD_ROWS = 256


class Place(NamedTuple):
    shard: int  # in the epoch's order of shards
    block: int


class Block(NamedTuple):
    place: Place
    size: int
    table: pa.Table | None = None


class Feed:
    """`blocks` runs in the training process. `make` may run in a worker, which gets the feed once."""

    columns: Sequence[Column]
    recipe: Recipe | None = None
    rows: int | None = None
    assembles = True
    has_units = False
    is_packed = False
    has_trees = False

    def __init__(self, seed: int, shuffle: bool) -> None:
        self.seed, self.shuffle = seed, shuffle

    def blocks(self, epoch: int, first: Place) -> Iterator[Block]:
        raise NotImplementedError

    def make(self, epoch: int, block: Block, positions: Array) -> Batch:
        """The rows at these positions of the block's order."""
        raise NotImplementedError

    def units(self, epoch: int, parts: Iterable[tuple[Block, Array]], made: Batch) -> Array:
        """For the rows that were made of these parts, numbers that are equal for neighbours which belong together."""
        raise NotImplementedError

    def for_scoring(self, in_order: bool) -> "Feed":
        """The feed on which a model is evaluated. With `in_order`, it gives the rows as they are stored."""
        raise NotImplementedError

    @property
    def data_digest(self) -> str:
        """Of the rows, which a release may read in another way."""
        raise NotImplementedError

    @property
    def inputs_digest(self) -> str | None:
        """Of what the user gave, which no release can change. None where that is not known."""
        return self.data_digest

    @property
    def settings(self) -> dict[str, Any]:
        return {"seed": self.seed, "shuffle": self.shuffle}

    @property
    def origin(self) -> dict[str, Any]:
        """The fields of `migrations.Streamed` that say what is read."""
        raise NotImplementedError

    def side_files(self) -> SideFiles:
        """Those that say what the ids mean."""
        return side_files(self.recipe) if self.recipe else {}

    def for_workers(self) -> "Feed":
        """A copy that can only make rows, and so takes no texts to another process."""
        light = copy.copy(self)
        for name in ("_sources", "_chunks"):
            vars(light).pop(name, None)
        return light

    def _order(self, size: int, positions: Array, *salt: object) -> Array:
        order = Sequential(size, range(1))
        return (Shuffled(order, key_of(self.seed, *salt)) if self.shuffle else order).at(positions).rows


class _Assembling(Feed):
    recipe: Recipe

    def __init__(self, sources: SplitSources, seed: int, shuffle: bool) -> None:
        super().__init__(seed, shuffle)
        self._sources, self.recipe, self._mixing = sources, sources.first.recipe, sources.mixing
        own = [column for column in output_columns(self.recipe) if column != MASK_GUARD]
        self.columns = [*own, *([SOURCE_INDEX] if self._mixing else [])]
        self.has_units, self.is_packed = self.recipe.unit_column is not None, self.recipe.pack_length is not None
        self.has_trees = self.recipe.packs_trees
        self._open: tuple[tuple[int, Place], OrderedRows] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}

    def make(self, epoch: int, block: Block, positions: Array) -> Batch:
        return self._rows(epoch, block).assemble(positions)[0]

    def units(self, epoch: int, parts: Iterable[tuple[Block, Array]], made: Batch) -> Array:
        return np.concatenate([self._rows(epoch, block).units(positions) for block, positions in parts])

    def for_scoring(self, in_order: bool) -> Feed:
        shuffle = self.shuffle and not in_order
        is_same = self.recipe.input_split.is_scored and shuffle == self.shuffle
        return self if is_same else type(self)(self._sources.scored(), self.seed, shuffle)

    def _rows(self, epoch: int, block: Block) -> OrderedRows:
        if self._open is None or self._open[0] != (epoch, block.place):
            epochs, salt = range(epoch, epoch + 1), tuple(block.place)
            rows = OrderedRows.of_epochs(self._encoded_of(block), self._mixing, epochs, self.shuffle, salt)
            self._open = (epoch, block.place), rows
        return self._open[1]

    def _encoded_of(self, block: Block) -> list[EncodedSplit]:
        raise NotImplementedError

    @property
    def inputs_digest(self) -> str | None:
        found: list[object] = []
        for split in self._sources.splits:
            provenance = split.provenance
            if provenance.splits:
                found.append([(file.size, file.xxh3) for file in provenance.own_inputs()])
            elif provenance.cache is None:  # no reader of turnloom's had a hand in these rows
                found.append(self.data_digest if split.is_stream else split.rows_digest)
            else:
                return None
        return digest(found)

    @property
    def settings(self) -> dict[str, Any]:
        own: dict[str, Any] = {"recipe": self.recipe.name, "split": self.recipe.input_split.is_scored}
        if mixing := self._mixing:
            shares = mixing.weights and [weight / sum(mixing.weights) for weight in mixing.weights]
            own |= {"sources": mixing.indices, "weights": shares, "rows of the mixture": mixing.rows}
        return lasting_settings(self.recipe) | own | super().settings


class CachedFeed(_Assembling):
    """One block: the whole encoded split, or all sources of a mixture."""

    def __init__(self, sources: SplitSources, seed: int, shuffle: bool) -> None:
        super().__init__(sources, seed, shuffle)
        self._encoded = sources.encode(seed=seed)
        for split, encoded in zip(sources.splits, self._encoded, strict=True):
            warn_of(encoded.counts, split)
        self._sizes = [len(encoded) for encoded in self._encoded]
        self.rows: int = sum(self._mixing.shares(self._sizes) if self._mixing else self._sizes)

    def blocks(self, epoch: int, first: Place) -> Iterator[Block]:
        yield Block(Place(0, 0), self.rows)

    def _encoded_of(self, block: Block) -> list[EncodedSplit]:
        return self._encoded

    @property
    def data_digest(self) -> str:
        return self._sources.rows_digest

    @property
    def origin(self) -> dict[str, Any]:
        return {"sources": self._sources, "sizes": self._sizes}


class RawFeed(_Assembling):
    """Every rank reads and encodes each chunk, so all know its length without talking to each other."""

    def __init__(self, sources: SplitSources, seed: int, shuffle: bool) -> None:
        super().__init__(sources, seed, shuffle)
        self._chunks = Chunks(sources.first, Shards.SAME_ROWS if shuffle else Shards.SAME_ORDER)

    def blocks(self, epoch: int, first: Place) -> Iterator[Block]:
        count = self._chunks.shards
        for turn, shard in enumerate(self._order(count, np.arange(first.shard, count), "shards", epoch), first.shard):
            start = first.block if turn == first.shard else 0
            for number, chunk in enumerate(self._chunks.of_shard(int(shard), start), start):
                packs = packs_of(self.recipe, chunk)
                yield Block(Place(turn, number), len(chunk if packs is None else packs), chunk)

    def _encoded_of(self, block: Block) -> list[EncodedSplit]:
        return [EncodedSplit(self.recipe, block.table, self.seed)]

    @cached_property
    def data_digest(self) -> str:
        """A stream cannot be hashed without reading it all. Its first rows, shards and file sizes stand for it."""
        split = self._sources.first
        head = rows_digest(itertools.islice(split.content(_HEAD_ROWS), 1))
        return digest(head, self._chunks.shards, [file.size for file in split.provenance.inputs])

    @property
    def origin(self) -> dict[str, Any]:
        return {"sources": self._sources, "raw_shards": self._chunks.shards}
