"""An `IterableDataset`: as chunks of encoded rows, or read once to disk."""

import contextlib
import itertools
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa

from turnloom._cache.leases import hold
from turnloom._core.counts import Counts
from turnloom._core.inputs import batches
from turnloom._engine.encoding import check_unknown, encode_batch, in_one_table, untold, warn_of, warn_of_unknown
from turnloom._engine.sharding import Shards, what_shards_give
from turnloom._engine.splits import SourceSplit
from turnloom._io.storage import writing_cache

_PACKED_CHUNKS = 8  # a chunk's last pack is half empty, so there must be many before it


class Chunks:
    """A stream is read shard by shard where that gives at least what is `wanted`, and otherwise as one shard."""

    def __init__(self, split: SourceSplit, wanted: Shards) -> None:
        self._split = split
        self.shards: int = split.data.num_shards if what_shards_give(split.data) >= wanted else 1
        self._told = set[str]()  # or every shard of every epoch would say the same

    def of_shard(self, shard: int, first: int = 0) -> Iterator[pa.Table]:
        """The encoded chunks from number `first` on. Earlier ones are read, but not encoded."""
        data, recipe, counts = self._split.data, self._split.recipe, Counts()
        size = recipe.window_rows * (_PACKED_CHUNKS if recipe.pack_length else 1)
        raw = batches(data.shard(self.shards, shard) if self.shards > 1 else data, self._split.inputs, size)
        for number, chunk in itertools.islice(enumerate(_with_full_tail(raw, size)), first, None):
            # The sizes of earlier shards are unknown, so each shard numbers its rows in a range of its own.
            indices = (shard << 32) + number * size + np.arange(len(chunk))
            encoded = in_one_table(encode_batch(chunk, indices, recipe), recipe, counts)
            check_unknown(counts, recipe, self._split.title)
            warn_of_unknown(counts, self._split, self._told)
            yield encoded
        if untold(+counts, self._told):
            warn_of(counts, self._split)


def _with_full_tail(tables: Iterator[pa.Table], size: int) -> Iterator[pa.Table]:
    """Join a short last chunk to the one before, since a few rows are no pool."""
    held = None
    for table in tables:
        if held is not None and len(table) < size:
            table = pa.concat_tables([held, table], promote_options="permissive")
        elif held is not None:
            yield held
        held = table
    if held is not None:
        yield held


@contextlib.contextmanager
def on_disk(split: SourceSplit) -> Iterator[SourceSplit]:
    """The split as a `Dataset`. A build needs lengths in advance, and the whole split to draw negatives from."""
    if not split.is_stream:
        yield split
        return
    fields = split.recipe.input_split.features.arrow_schema
    schema = pa.schema([fields.field(name) for name in split.inputs])
    name = uuid.uuid4().hex
    hold(split.cache, split.cache / name)
    with writing_cache(split.cache):
        split.cache.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(".scratch", f"{name}.", split.cache, ignore_cleanup_errors=True)
    with folder as scratch:
        rows, reports = str(Path(scratch, "rows.arrow")), Path(scratch, "reports")
        with (
            writing_cache(split.cache),
            split.provenance.recording_in(reports),
            pa.OSFile(rows, "wb") as file,
            pa.ipc.new_stream(file, schema) as writer,
        ):
            for batch in batches(split.data, split.inputs, 1024):
                writer.write_table(batch.cast(schema))
        yield replace(split, data=datasets.Dataset.from_file(rows), provenance=split.provenance.after_reading(reports))
