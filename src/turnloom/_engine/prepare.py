"""`turnloom.prepare`: a `map` of the recipe's `encode`, and then one of its `assemble`.

A bound recipe is the same two steps for one copy in the source's order. Here the second `map` goes over positions,
since copies, shuffles and mixtures decide which row stands at each.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from turnloom._cache.damage import keep_if, stream_rows
from turnloom._cache.leases import hold
from turnloom._core.columns import features_of
from turnloom._core.json_columns import empty_table
from turnloom._core.options import check_count
from turnloom._core.recipe import Recipe
from turnloom._core.threads import processes
from turnloom._engine.chunks import Chunks
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.encoding import warn_of
from turnloom._engine.kept import output_columns
from turnloom._engine.mixture import Mixture
from turnloom._engine.rows import OrderedRows
from turnloom._engine.sharding import Shards
from turnloom._engine.sources import SplitSources, sources_of
from turnloom._engine.splits import Data, SourceSplit
from turnloom._io.storage import PathLike, writing_cache

_BATCH_ROWS = 1000


def prepare(
    data: Data | Mixture, recipe: Recipe, *, num_proc: int | None = None, cache_dir: PathLike | None = None
) -> Any:
    """Run a recipe, and return a stock dataset of model inputs, or a dict of them for a dict.

    Args:
        data: A `Dataset` gives a `Dataset`, cached as Arrow, with the rows that `build` writes. An `IterableDataset`
            gives an `IterableDataset`, which caches nothing and draws negatives from a chunk of its own shard.
            What `mix` returns counts as the `Dataset`s in it.
        recipe: Such as `turnloom.MpcBert()`.
        num_proc: Processes that encode and assemble. By default threads encode, and this process assembles.
        cache_dir: Where rows are cached. By default, where `load_dataset` cached the corpus.

    Example:
        rows = turnloom.prepare(talks, turnloom.CrossEncoder(style="transformers"))
    """
    check_count("num_proc", num_proc)
    splits = sources_of(data, recipe, cache_dir=cache_dir)
    prepared = {
        sources.first.name: _streamed(sources.first) if sources.is_stream else _cached(sources, num_proc)
        for sources in splits
    }
    if not (data.is_dict if isinstance(data, Mixture) else isinstance(data, Mapping)):
        return prepared[splits[0].first.name]
    is_stream = any(sources.is_stream for sources in splits)
    return datasets.IterableDatasetDict(prepared) if is_stream else datasets.DatasetDict(prepared)


def _cached(sources: SplitSources, num_proc: int | None) -> datasets.Dataset:
    rows = OrderedRows.stored(sources.encode(num_proc), sources.mixing)
    for split, counts in zip(sources.splits, rows.encoding_counts(), strict=True):
        warn_of(counts, split)
    features, name, key = features_of(rows.columns), datasets.NamedSplit(sources.first.name), sources.key
    if not len(rows):
        return datasets.Dataset(empty_table(features.arrow_schema), split=name, fingerprint=key)
    positions = datasets.Dataset(pa.table({"position": np.arange(len(rows))}), split=name, fingerprint=key)
    folder = sources.cache / "prepared"
    hold(sources.cache, folder / f"{key}.arrow")
    with writing_cache(sources.cache):
        folder.mkdir(exist_ok=True)
        for cached in folder.glob(f"{key}*.arrow"):  # one for each process
            keep_if(cached, stream_rows)
        prepared = positions.with_format("arrow").map(
            rows,
            batched=True,
            batch_size=_BATCH_ROWS,
            remove_columns=["position"],
            features=features,
            cache_file_name=str(folder / f"{key}.arrow"),
            new_fingerprint=key,
            num_proc=processes(num_proc, len(rows)),
            desc=f"Assembling {name}",
        )
    return prepared.with_format(None)


class _ChunksBuilder(datasets.ArrowBasedBuilder):  # type: ignore[misc]
    """The public way to an IterableDataset that has shards and yields whole tables."""

    def __init__(self, split: SourceSplit) -> None:
        self._split, self._chunks = split, Chunks(split, Shards.SAME_ORDER)
        super().__init__(cache_dir=str(split.cache), dataset_name="prepared")

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=features_of(output_columns(self._split.recipe)))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(self._split.name, {"shards": list(range(self._chunks.shards))})]

    def _generate_tables(self, shards: list[int]) -> Iterator[tuple[str, pa.Table]]:
        for shard in shards:
            for number, chunk in enumerate(self._chunks.of_shard(shard)):
                rows = OrderedRows.stored([EncodedSplit(self._split.recipe, chunk)], salt=(shard, number))
                for positions in rows.runs(_BATCH_ROWS):
                    yield f"{shard}_{number}_{positions[0]}", rows.table(positions)


def _streamed(split: SourceSplit) -> datasets.IterableDataset:
    return _ChunksBuilder(split).as_streaming_dataset(split.name)
