"""A step over datasets as a `datasets` builder, so that its rows are cached, streamed and counted like a corpus's."""

import functools
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import datasets
import pyarrow as pa

from turnloom._cache.provenance import InputFile, Provenance
from turnloom._cache.reports import Reports
from turnloom._catalog.tasks import in_tasks
from turnloom._core.counts import Counts
from turnloom._core.hashing import code_digest, digest, rows_digest
from turnloom._core.inputs import Rows, batches, features_in
from turnloom._core.threads import Workers
from turnloom._engine.sharding import Shards, what_shards_give
from turnloom._io.storage import PathLike, writing_cache
from turnloom.builders._base.builder import NumberedGroups, TableBuilder

_STEP_CODE = ("_core", "_catalog", "processing.messages", "processing.conversations")
BATCH_ROWS = 1 << 16


class Step:
    """What turns one split's tables into others."""

    verb: str  # for the log
    options: Mapping[str, Any] = {}  # as `load_dataset` takes them
    has_memory = False  # so that a split's tables must be run one after the other. Otherwise each is a task.

    def features(self, given: datasets.Features) -> datasets.Features:
        return given

    def source_splits(self, given: list[str]) -> dict[str, str]:
        """For each split that it makes, the one that it is made from."""
        return {split: split for split in given}

    def read(self, rows: Rows) -> Iterator[pa.Table]:
        return batches(rows, list(features_in(rows)), BATCH_ROWS if isinstance(rows, datasets.Dataset) else 1024)

    def memory_for(self, split: str, sources: Mapping[str, Rows]) -> dict[str, Any]:
        """What `run` starts with."""
        return {}

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        """`memory` is shared with the split's other shards."""
        raise NotImplementedError

    def remarks(self, counts: Counts) -> list[str]:
        """What a user should hear of a split, beside what was lost."""
        return []

    def finish(self, split: str, is_first: bool, memory: dict[str, Any]) -> None:
        """Raise an error for what shows only when all is read."""


class StepBuilder(TableBuilder):
    """With `is_repeatable`, `load_dataset` gives these rows from the files and options of the provenance."""

    def __init__(
        self, sources: Mapping[str, Rows], step: Step, cache_dir: PathLike | None, is_repeatable: bool
    ) -> None:
        self._step, self._verb, made_from = step, step.verb, step.source_splits(list(sources))
        self._sources = {split: sources[source] for split, source in made_from.items()}
        self._given = first = next(iter(sources.values()))
        self.is_stream = any(isinstance(rows, datasets.IterableDataset) for rows in sources.values())
        provenance = _provenance(self._sources, made_from, step.options, cache_dir)
        content = None if self.is_stream else {name: _content_digest(rows) for name, rows in sources.items()}
        key = digest(content, made_from, type(step).__name__, vars(step), provenance.card, code_digest(_STEP_CODE))
        groups = {split: list(range(self._shard_count(rows))) for split, rows in self._sources.items()}
        corpus, variant = first.info.dataset_name or "dataset", first.info.config_name
        with writing_cache(provenance.cache_folder(None)):
            provenance = replace(provenance, is_repeatable=is_repeatable)
            super().__init__(corpus, None if variant == "default" else variant, groups, {}, provenance, key)

    def rows(self, workers: Workers | None = None) -> Any:
        """A dict of splits."""
        self._workers = workers or self._workers
        if self.is_stream:
            return self.as_streaming_dataset()
        self.download_and_prepare()
        return self.as_dataset()

    def _shard_count(self, rows: Rows) -> int:
        """Only a corpus's own shards are known to part no chat and no group."""
        is_sharded = isinstance(rows, datasets.IterableDataset) and Provenance.of(rows).splits
        return rows.num_shards if is_sharded and what_shards_give(rows) is Shards.SAME_ORDER else 1

    @property
    def _reads_in_one_piece(self) -> bool:
        return self._step.has_memory

    def _first_file(self, split: str) -> str:
        return next((file.address for file in self._provenance.inputs if split in file.splits), "the dataset")

    def _info(self) -> datasets.DatasetInfo:
        features = self._step.features(features_in(self._given))
        return datasets.DatasetInfo(features=features, **Provenance.of(self._given).card)

    def _log_counts(self, split: str, counts: Counts) -> None:
        for remark in self._step.remarks(counts):
            logging.getLogger("turnloom").info("%s %s: %s", self._verb, split, remark)
        super()._log_counts(split, counts)

    def _tables(self, split: str, groups: NumberedGroups, reports: Reports) -> Iterator[pa.Table]:
        rows, shards, memory = (
            self._sources[split],
            len(self._file_groups[split]),
            self._step.memory_for(split, self._sources),
        )
        schema = self.info.features.arrow_schema
        for number, shard in groups:
            given = self._step.read(rows.shard(shards, shard) if shards > 1 else rows)
            with reports.recording(split, number) as tally:
                if self._step.has_memory or self.is_stream:
                    made = _conformed(self._step.run(given, split, memory, tally.counts), schema)
                else:
                    made = in_tasks(
                        functools.partial(_run_alone, self._step, split, schema), given, tally.counts, self._workers
                    )
                for table in made:
                    tally.rows += len(table)
                    yield table
            if reports.folder is None:
                self._log_counts(split, tally.counts)
        self._step.finish(split, split == next(iter(self._sources)), memory)


def _conformed(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    return (table.select(schema.names).cast(schema) for table in tables if len(table))


def _run_alone(step: Step, split: str, schema: pa.Schema, table: pa.Table, counts: Counts) -> Iterator[pa.Table]:
    return _conformed(step.run([table], split, {}, counts), schema)


def _content_digest(rows: datasets.Dataset) -> str:
    return digest(rows_digest(batches(rows, rows.column_names, BATCH_ROWS)), str(rows.features))


def _provenance(
    sources: Mapping[str, Rows], made_from: Mapping[str, str], options: Mapping[str, Any], cache_dir: PathLike | None
) -> Provenance:
    found = {split: Provenance.of(rows) for split, rows in sources.items()}
    first, inputs, upstream = next(iter(found.values())), dict[str, InputFile](), dict[str, Provenance]()
    openness = first.openness
    for split, earlier in found.items():
        own = set(earlier.own_inputs())
        for file in earlier.inputs:
            splits = inputs[file.address].splits if file.address in inputs else ()
            inputs[file.address] = file._replace(splits=(*splits, split) if file in own else splits)
        if made_from[split] not in map(made_from.get, upstream):  # what was read once is counted once
            upstream[split] = earlier
        openness &= earlier.openness
    kept = ["assistant"] if first.options.get("assistant") and not options.get("assistant") else []
    return replace(
        first,
        options={**first.options, **options, **{name: first.options[name] for name in kept}},
        inputs=tuple(inputs.values()),
        cache=first.cache_folder(cache_dir),
        openness=openness,
        is_private=any(earlier.is_private for earlier in found.values()),
        upstream=upstream,
    ).without_names()
