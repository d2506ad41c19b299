"""The unit of work of every build, on a thread or on a cluster: write shard i of this plan."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from turnloom._cache.leases import hold
from turnloom._core.counts import Counts
from turnloom._core.ragged import Array
from turnloom._core.recipe import Recipe
from turnloom._core.threads import map_ahead
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.mixture import MixtureShares
from turnloom._engine.rows import OrderedRows
from turnloom._formats.base import Format
from turnloom._io.own_files import WORK
from turnloom._io.storage import cache_root
from turnloom._output.folder import Folder

Progress = Callable[[int], object]


class Encoded(NamedTuple):
    recipe: Recipe
    path: Path  # of the cached token rows, on the machine that made the plan
    counts: Counts
    rows: int  # that it gives to the output

    @property
    def shared_name(self) -> str:
        return f"{WORK}/{self.path.name}"


@dataclass(frozen=True)
class ShardPlan:
    """All that a worker needs to write any rows of one split."""

    sources: Sequence[Encoded]
    mixing: MixtureShares | None
    format: Format
    rows: int
    shards: int
    output: Folder | None = None  # has a copy of each source under its `shared_name`, for other machines

    @classmethod
    def of(cls, rows: OrderedRows, format: type[Format], shards: int | None, threads: int) -> "ShardPlan":
        format.check_holds(rows.sources[0].columns)
        layout = format(rows.columns, rows.widths(threads))
        shards = shards or (math.ceil(len(rows) * layout.row_bytes / format.shard_bytes) if format.shard_bytes else 1)
        sources = [
            Encoded(encoded.recipe, cast(Path, encoded.path), counts, share)
            for encoded, counts, share in zip(rows.sources, rows.encoding_counts(), rows.shares(), strict=True)
        ]
        # No shard is empty, since stock `datasets` cannot open one that is.
        return cls(sources, rows.mixing, layout, len(rows), min(shards, len(rows)))

    def open(self) -> OrderedRows:
        """Each shard maps the token rows anew, so that the pages that it read leave memory with it."""
        return OrderedRows.stored(list(map(self._open, self.sources)), self.mixing)

    def _open(self, source: Encoded) -> EncodedSplit:
        path = source.path
        if self.output is not None and not path.exists():
            copies = cache_root() / "fetched" / path.stem
            hold(cache_root(), copies)
            path = self.output.local_copy(source.shared_name, copies)
        return EncodedSplit.open(source.recipe, path)

    @property
    def split(self) -> str:
        return self.sources[0].recipe.input_split.name

    def path(self, shard: int) -> str:
        return self.format.path(self.split, shard, self.shards)

    def bounds(self, shard: int) -> tuple[int, int]:
        return self.rows * shard // self.shards, self.rows * (shard + 1) // self.shards


def write_rows(
    plan: ShardPlan, start: int, stop: int, sink: IO[bytes], threads: int = 1, progress: Progress | None = None
) -> list[Counts]:
    """A block at a time. Returns what each source counted."""
    rows, counts = plan.open(), [Counts() for _ in plan.sources]
    blocks = rows.runs(plan.format.block_rows, start, stop)

    def convert(positions: Array) -> tuple[Any, list[Counts], int]:
        batch, counted = rows.assemble(positions)
        return plan.format.convert(batch), counted, len(positions)

    def pieces() -> Iterator[Any]:
        for piece, counted, done in map_ahead(convert, blocks, threads):
            for total, more in zip(counts, counted, strict=True):
                total.update(more)
            yield piece
            del piece  # so that the next block takes its memory, and no new pages
            if progress:
                progress(done)

    plan.format.write(sink, pieces(), stop - start)
    return counts


def write_shard(
    build: str, plan: ShardPlan, shard: int, folder: Folder, threads: int = 1, progress: Progress | None = None
) -> dict[str, Any]:
    """Write the shard, unless an earlier run of this build did. Returns its entry for the manifest, and its counts."""
    path, (start, stop) = plan.path(shard), plan.bounds(shard)
    # The receipt comes before the shard is in place, so that no finished shard is ever without one.
    receipt_name = f"{WORK}/{build}-{Path(path).name}.json"
    receipt: dict[str, Any] | None = folder.read_json(receipt_name)
    if receipt is None or folder.fault(path, receipt):
        with folder.create(path) as sink:
            ends = []

            def after_block(rows: int) -> None:
                ends.append(sink.tell())
                if progress:
                    progress(rows)

            counts = write_rows(plan, start, stop, sink.stream, threads, after_block)
            index = {"block_ends": ends} if plan.format.blocks_by == "offsets" else {}
            receipt = {"path": path, "rows": stop - start, **sink.entry, **index, "counts": counts}
            folder.write_json(receipt_name, receipt)
    elif progress:
        progress(stop - start)
    return receipt
