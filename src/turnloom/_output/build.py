"""`turnloom.build`."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from turnloom._core.counts import Counts
from turnloom._core.hashing import code_digest, digest
from turnloom._core.options import check_count
from turnloom._core.recipe import Recipe, SideFiles
from turnloom._core.threads import thread_count
from turnloom._engine.chunks import on_disk
from turnloom._engine.mixture import Mixture
from turnloom._engine.rows import OrderedRows
from turnloom._engine.settings import side_files
from turnloom._engine.sources import SplitSources, sources_of
from turnloom._engine.splits import Data, SourceSplit
from turnloom._formats import format_named
from turnloom._io.own_files import MANIFEST
from turnloom._io.storage import PathLike, StorageOptions
from turnloom._output import llama_factory
from turnloom._output.card import local_card
from turnloom._output.describing import describe_build
from turnloom._output.folder import Folder
from turnloom._output.input_paths import remember
from turnloom._output.manifest import CARD, SKIPPED, Manifest, Output
from turnloom._output.running import write_shards
from turnloom._output.shards import ShardPlan
from turnloom._output.workspace import check_free, write_output
from turnloom.errors import InputError, OutputError

_WRITING_CODE = ("_formats", "_output")


def build(
    data: Data | Mixture,
    recipe: Recipe,
    output: PathLike,
    format: str = "parquet",
    *,
    compression: str | None = None,
    num_shards: int | None = None,
    num_proc: int | None = None,
    overwrite: bool = False,
    split: str | None = None,
    executor: Executor | None = None,
    cache_dir: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> dict[str, Any]:
    """Run a recipe and write its rows, with a manifest and a card. After a crash, the same call writes the rest.

    Args:
        data: A `Dataset`, an `IterableDataset`, a dict of them by split, or what `mix` returns.
        recipe: Such as `turnloom.MpcBert()`.
        output: A folder or an fsspec address.
        format: "parquet", "arrow", "jsonl", "tfrecord" or "torch".
        compression: "gzip", for TFRecord.
        num_shards: Files in each split. By default, one for each 256 MB, or one of JSON lines.
        num_proc: Processes that encode, and threads that write.
        overwrite: Replace a finished output, once the new one is whole.
        split: Build only this split of a dict.
        executor: Tokenizes, and writes the shards, on a cluster for example.
        cache_dir: Where token rows are cached. By default, where `load_dataset` cached the corpus.
        storage_options: For the file system of `output`.

    Returns:
        The manifest.

    Example:
        manifest = turnloom.build(talks, turnloom.MpcBert(), "out", format="tfrecord")
    """
    check_count("num_shards", num_shards)
    check_count("num_proc", num_proc)
    kind, folder, threads = format_named(format, compression), Folder(output, storage_options), thread_count(num_proc)
    check_free(folder, overwrite)
    with contextlib.ExitStack() as streams:
        splits = [
            replace(sources, splits=[streams.enter_context(on_disk(found)) for found in sources.splits])
            for sources in sources_of(data, recipe, split, cache_dir)
        ]
        ordered = (
            OrderedRows.stored(sources.encode(num_proc, executor=executor), sources.mixing) for sources in splits
        )
        plans = [ShardPlan.of(rows, kind, num_shards, threads) for rows in ordered]
        _check_has_rows(splits, plans)
        for sources in splits:
            folder.openness &= sources.openness
        try:
            manifest = _write(splits, plans, folder, overwrite, threads, executor)
        except OSError as error:
            raise OutputError(
                f"{folder.name} could not be written: {error}. "
                "Mend that and run the same build again; it keeps its shards."
            ) from error
    remember(manifest, recipe, splits)
    return manifest


def _check_has_rows(splits: Sequence[SplitSources], plans: Sequence[ShardPlan]) -> None:
    if not any(plan.rows for plan in plans):
        counts = Counts()
        for sources, plan in zip(splits, plans, strict=True):
            for split, encoded in zip(sources.splits, plan.sources, strict=True):
                counts.update(split.provenance.counts() + encoded.counts)
        words = counts.in_words()
        raise InputError(f"There are no rows to write{f': {words}' if words else ''}. Check the data and settings.")


def _write(
    splits: Sequence[SplitSources],
    plans: Sequence[ShardPlan],
    folder: Folder,
    overwrite: bool,
    threads: int,
    executor: Executor | None,
) -> Manifest:
    read = [split for sources in splits for split in sources.splits]
    others = side_files(read[0].recipe) | _skipped_listing(read)
    paths = [plan.path(shard) for plan in plans for shard in range(plan.shards)]
    key = digest([sources.key for sources in splits], paths, list(others), code_digest(_WRITING_CODE))
    inputs = [path for split in read for path in split.local_inputs()]

    def write(target: Folder) -> None:
        manifest = describe_build(splits, plans, write_shards(key, plans, target, threads, executor))
        others.update(llama_factory.side_files(plans, target))
        others[CARD] = lambda stream: stream.write(local_card(manifest).encode())
        for name, write_file in others.items():
            with target.create(name) as sink:
                write_file(sink.stream)
            manifest["files"][name] = sink.entry
        target.write_json(MANIFEST, manifest)

    write_output(folder, key, [*paths, *others, *llama_factory.possible_files(plans), CARD], inputs, overwrite, write)
    return Output(folder).manifest


def _skipped_listing(splits: Sequence[SourceSplit]) -> SideFiles:
    def lines() -> Iterator[bytes]:
        for split in splits:
            yield from split.provenance.skipped_records()

    return {SKIPPED: lambda stream: stream.writelines(lines())} if any(lines()) else {}
