"""The glue to `datasets`: what it calls on a builder, with a cache that follows content and rows that are traced."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import datasets
import pyarrow as pa
from datasets.builder import Key
from datasets.exceptions import DatasetGenerationError

from turnloom._cache.damage import keep_if, stream_rows
from turnloom._cache.leases import hold
from turnloom._cache.provenance import Provenance, TracedInfo
from turnloom._cache.reports import Reports
from turnloom._core.counts import Counts
from turnloom._core.hashing import digest
from turnloom._core.json_columns import empty_table
from turnloom._core.threads import Workers, thread_count
from turnloom._io.finding import split_order
from turnloom._io.permissions import restrict
from turnloom._io.storage import cached_texts, writing_cache
from turnloom.builders._base.batches import ROWS
from turnloom.builders._readers.notes import log_notes
from turnloom.errors import TurnloomError

NumberedGroups: TypeAlias = Sequence[tuple[int, Any]]

_log = logging.getLogger("turnloom")


class TableBuilder(datasets.GeneratorBasedBuilder):  # type: ignore[misc]
    """`groups` holds the shards of each split, such as files that are read together. `key` names the cache."""

    _verb = "Reading"

    def __init__(
        self,
        name: str,
        config_name: str | None,
        groups: Mapping[str, Sequence[Any]],
        options: Mapping[str, Any],
        provenance: Provenance,
        key: str,
    ) -> None:
        sizes = {split: len(found) for split, found in groups.items()}
        root = provenance.cache_folder(None)
        for cached in cached_texts(root, config_name or "default", key):
            hold(root, cached)
            keep_if(cached, lambda folder: _is_whole(folder, Reports(Path(f"{folder}.reports"), sizes)))
        super().__init__(
            cache_dir=str(provenance.cache),
            dataset_name=name,
            config_name=config_name,
            config_id=config_name or "default",
            hash=key,
            writer_batch_size=ROWS,
            **options,
        )
        self._file_groups, self._provenance, self._workers = groups, provenance, Workers(thread_count(None))
        self._cached_reports = Reports(Path(f"{self.cache_dir}.reports"), sizes)
        self._stream_reports = Reports(None, sizes, is_stream=True)

    @property
    def _reads_in_one_piece(self) -> bool:
        """Whether what a group gives depends on those before it."""
        return self.config.limit is not None

    def _tables(self, split: str, groups: NumberedGroups, reports: Reports) -> Iterator[pa.Table]:
        raise NotImplementedError

    def _first_file(self, split: str) -> str:
        """Stands for a split's input in messages."""
        raise NotImplementedError

    def download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        root, folder = self._provenance.cache_folder(None), Path(self.cache_dir)
        hold(root, folder)
        with writing_cache(root):
            try:
                super().download_and_prepare(*args, **kwargs)
            except DatasetGenerationError as error:
                if isinstance(error.__cause__, TurnloomError | OSError):
                    raise error.__cause__ from None
                raise
        restrict(folder, self._provenance.openness)  # where a dataset that has lost its provenance still shows it
        log_notes(self._cached_reports.notes())
        for split, info in self.info.splits.items():
            if not info.num_examples:
                _log.warning("%s %s: %s gave no rows.", self._verb, split, self._first_file(split))
            self._log_counts(split, self._cached_reports.counts(split))

    def _log_counts(self, split: str, counts: Counts) -> None:
        if words := counts.in_words():
            _log.warning("%s %s: %s.", self._verb, split, words)

    def _as_dataset(self, split: Any = "train", in_memory: bool = False) -> datasets.Dataset:
        self._trace(split, self._cached_reports)
        if str(split) in self.info.splits and not self.info.splits[str(split)].num_examples:
            empty = empty_table(self.info.features.arrow_schema)  # which `datasets` refuses to read from its cache
            return datasets.Dataset(empty, info=self.info, split=split, fingerprint=digest(self.hash, str(split)))
        return super()._as_dataset(split, in_memory)

    def as_streaming_dataset(self, split: Any = None, base_path: str | None = None) -> Any:
        if split is None:
            splits = sorted(self._file_groups, key=split_order)
            return datasets.IterableDatasetDict({name: self.as_streaming_dataset(name, base_path) for name in splits})
        self._trace(split, self._stream_reports)
        return super().as_streaming_dataset(split, base_path)

    def _trace(self, expression: Any, reports: Reports) -> None:
        """Prepare the `info` that the next dataset gets a copy of. An expression is such as "train[:10]+test"."""
        named = [word for word in re.findall(r"\w+", str(expression)) if word in self._file_groups]
        splits = tuple(dict.fromkeys(named or self._file_groups))
        self.info: Any = TracedInfo(replace(self._provenance, splits=splits, reports=reports), **vars(self.info))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        is_stream = isinstance(dl_manager, datasets.StreamingDownloadManager)
        reports = self._stream_reports if is_stream else self._cached_reports
        generators = []
        for split in sorted(self._file_groups, key=split_order):
            groups = list(enumerate(self._file_groups[split]))
            # `datasets` shards a list and not a tuple.
            shards = tuple(groups) if self._reads_in_one_piece else groups
            generators.append(datasets.SplitGenerator(split, {"split": split, "groups": shards, "reports": reports}))
        return generators

    def _prepare_split_single(self, split_info: Any, **job: Any) -> Any:
        """Write tables. The writer of examples checks each value in Python, which takes longer than parsing it."""
        return datasets.ArrowBasedBuilder._prepare_split_single(self, **job)

    def _generate_tables(self, **shards: Any) -> Iterator[tuple[Key, pa.Table]]:
        return ((Key(0, number), table) for number, table in enumerate(self._tables(**shards)))

    def _generate_examples(self, **shards: Any) -> Iterator[tuple[int, dict[str, Any]]]:
        yield from enumerate(row for table in self._tables(**shards) for row in table.to_pylist())


def _is_whole(folder: Path, reports: Reports) -> bool:
    splits = json.loads((folder / datasets.config.DATASET_INFO_FILENAME).read_bytes())["splits"].values()
    files = (file for file in folder.glob("*.arrow") if not file.name.startswith("cache-"))  # those are of `map`
    return sum(map(stream_rows, files)) == sum(split["num_examples"] for split in splits) and reports.are_whole()
