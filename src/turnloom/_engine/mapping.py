"""Recipes as batched functions: by themselves, or bound to a split. The methods of `Recipe` lead here."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.arrow import joined, with_columns
from turnloom._core.columns import features_of, to_table
from turnloom._core.counts import Counts, Kind
from turnloom._core.draws import combine
from turnloom._core.hashing import code_digest, digest
from turnloom._core.inputs import batches
from turnloom._core.json_columns import empty_table
from turnloom._core.ragged import Array, numbers, spans
from turnloom._core.recipe import Recipe
from turnloom._engine.collating import Collator
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.encoding import check_unknown, encode_batch, in_one_table, untold, warn_of
from turnloom._engine.inspecting import info_of_batch
from turnloom._engine.kept import source_rows
from turnloom._engine.map_batches import as_table, like, row_hashes
from turnloom._engine.settings import for_split, load_resources, named_contents
from turnloom._engine.sources import sources_of
from turnloom._engine.splits import ENCODING_CODE, input_names, named_splits
from turnloom._io.storage import PathLike
from turnloom.errors import SettingsError

_log = logging.getLogger("turnloom")

__all__ = ["BoundRecipe", "Collator", "made_of", "of_batch"]


def of_batch(recipe: Recipe, batch: Any, indices: Sequence[int] | None) -> Any:
    """The batch is its own pool. Its rows are numbered by their content, since it does not know its place."""
    table = as_table(batch, [*input_names(recipe), "id", "labels", "speaker", "text"])
    table, info = info_of_batch(table, recipe)
    if not recipe._from_calls:
        load_resources(recipe)
    own = recipe._from_calls.setdefault(repr(info), for_split(recipe, info))
    if own.needs_fit():
        raise SettingsError(
            f"The recipe {recipe.name} must first learn from a training split. Map recipe.bind(train) or "
            "recipe.fit(train), or give it what it would learn, such as a vocabulary."
        )
    ids = row_hashes(table)
    if indices is not None:
        ids = (combine(ids.view(np.uint64), np.asarray(indices)) >> np.uint64(2)).astype(np.int64)
    if "source" not in table.column_names:
        table = with_columns(table, source=joined("Row ", np.arange(len(table)), " of a batch"))
    counts = Counts()
    encoded = in_one_table(encode_batch(table, ids, own), own, counts)
    check_unknown(counts, own, recipe.name)
    _warn_of_skipped(counts, recipe)
    split = EncodedSplit(own, encoded)
    return like(batch, first_copy(split, np.arange(len(split))))


def _warn_of_skipped(counts: Counts, recipe: Recipe) -> None:
    """Once for each reason, since no batch knows whether it is the last."""
    skips = counts.of(Kind.SKIPPED)
    for reason in untold(skips, recipe._from_calls.setdefault("told", set())):
        _log.warning(
            "%s skipped %d of a batch's rows (%s), and may skip more. recipe.bind(rows) counts them all.",
            *(recipe.name, skips[reason], reason),
        )


def first_copy(split: EncodedSplit, rows: Array) -> pa.Table:
    schema = features_of(split.columns).arrow_schema
    if not len(rows):
        return empty_table(schema)
    return to_table(split.columns, split.assemble(rows, np.zeros_like(rows)).batch, schema)


class BoundRecipe:
    """What `Recipe.bind` returns. A packed row comes with the batch that holds its first conversation."""

    def __init__(self, recipe: Recipe, data: datasets.Dataset, cache_dir: PathLike | None) -> None:
        if not isinstance(data, datasets.Dataset):
            raise SettingsError(
                f"bind needs one whole split as a Dataset, not {type(data).__name__}. "
                "For a stream, map the recipe itself."
            )
        [sources] = sources_of(named_splits(data), recipe, cache_dir=cache_dir)
        [self._encoded], split = sources.encode(), sources.first
        warn_of(self._encoded.counts, split)
        self._data = split.data.select_columns(split.inputs).with_format("arrow")
        self._renamed = {"labels": "label"} if "label" in split.inputs and "label" not in data.column_names else {}

    def __call__(self, batch: Any, indices: Sequence[int] | None = None) -> Any:
        names = [*self._data.column_names, *self._renamed]
        table = as_table(batch, names, self._data.features)
        table = table.rename_columns([self._renamed.get(name, name) for name in table.column_names])
        # A transform gets no indices, and those of a stream start again in each worker.
        found = np.asarray(indices) if indices is not None and self._are_at(table, indices) else self._looked_up(table)
        order, sources = self._by_source
        starts = sources.searchsorted(found)
        return like(
            batch, first_copy(self._encoded, order[spans(starts, sources.searchsorted(found, "right") - starts)])
        )

    def _are_at(self, table: pa.Table, indices: Sequence[int]) -> bool:
        if not len(indices) or max(indices) >= len(self._data):
            return not len(indices)
        is_run = indices[-1] - indices[0] + 1 == len(indices)
        stored = self._data[indices[0] : indices[-1] + 1] if is_run else self._data[list(indices)]
        is_same = all(name in table.column_names and table[name].equals(stored[name]) for name in stored.column_names)
        return is_same or np.array_equal(row_hashes(table), row_hashes(stored))

    def _looked_up(self, table: pa.Table) -> Array:
        hashes, rows = self._by_content
        places = hashes.searchsorted(wanted := row_hashes(table)).clip(max=len(hashes) - 1)
        if not np.array_equal(hashes[places], wanted):
            raise SettingsError(
                "This batch has a row that was not in the dataset which the recipe is bound to. Bind it to the very "
                "rows that you map, after any other map or filter."
            )
        return np.asarray(rows[places])

    @cached_property
    def _by_source(self) -> tuple[Array, Array]:
        """The output rows in the order of their source rows, and those."""
        if not len(self._encoded):
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        sources = numbers(source_rows(self._encoded.table, self._encoded.recipe))[self._encoded.first_token_rows()]
        order = np.argsort(sources, kind="stable")
        return order, sources[order]

    @cached_property
    def _by_content(self) -> tuple[Array, Array]:
        """The sorted hashes of the source rows, and the first row that has each."""
        hashes = np.concatenate(list(map(row_hashes, batches(self._data, self._data.column_names, 1024))))
        return np.unique(hashes, return_index=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_by_")}


def made_of(recipe: Recipe) -> str:
    return digest(code_digest(ENCODING_CODE, type(recipe)), named_contents(recipe))
