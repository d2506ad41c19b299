"""What each split of a result is made from: one dataset, or the sources of a mixture that have that split."""

import functools
import logging
import operator
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

from turnloom._core.hashing import digest
from turnloom._core.recipe import Recipe
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.encoding import check_unknown, encode_split, warn_of_unknown
from turnloom._engine.kept import output_columns
from turnloom._engine.mixture import SOURCE_INDEX, Mixture, MixtureShares
from turnloom._engine.settings import for_split
from turnloom._engine.splits import Data, SourceSplit, named_splits, splits_by_source, splits_of
from turnloom._io.storage import PathLike, cache_root
from turnloom.errors import SettingsError

_log = logging.getLogger("turnloom")


@dataclass(frozen=True)
class SplitSources:
    splits: Sequence[SourceSplit]
    mixing: MixtureShares | None = None

    @property
    def first(self) -> SourceSplit:
        """It has the name, the settings and the output columns of them all."""
        return self.splits[0]

    @property
    def is_stream(self) -> bool:
        return self.mixing is None and self.first.is_stream

    @property
    def cache(self) -> Path:
        """Rows of a source that was loaded with a cache_dir stay out of the default cache."""
        return next((split.cache for split in self.splits if split.cache != cache_root()), self.first.cache)

    @property
    def openness(self) -> int:
        return functools.reduce(operator.and_, (split.provenance.openness for split in self.splits))

    @property
    def key(self) -> str:
        return digest([split.key for split in self.splits], self.mixing) if self.mixing else self.first.key

    @property
    def rows_digest(self) -> str:
        return digest([split.rows_digest for split in self.splits]) if self.mixing else self.first.rows_digest

    def scored(self) -> "SplitSources":
        """The same rows, for a model to be evaluated on."""
        recipes = (for_split(split.recipe, replace(split.recipe.input_split, is_scored=True)) for split in self.splits)
        return replace(self, splits=[replace(old, recipe=new) for old, new in zip(self.splits, recipes, strict=True)])

    def encode(
        self,
        num_proc: int | None = None,
        seed: int | None = None,
        executor: Executor | None = None,
        only_looks: bool = False,
    ) -> list[EncodedSplit]:
        """With `only_looks`, rows that nobody should train on are made all the same, to show what is wrong."""
        if self.mixing and (lazy := [split.source for split in self.splits if split.is_stream]):
            raise SettingsError(
                f"A mixture must know how many rows {lazy[0]} has, and it is an IterableDataset. Load it without "
                "streaming=True, or write the mixture with turnloom.build and stream that."
            )
        encoded = [encode_split(split, num_proc, seed, executor) for split in self.splits]
        for split, own in zip(self.splits, encoded, strict=True):
            if not only_looks:
                check_unknown(own.counts, split.recipe, split.title)
            warn_of_unknown(own.counts, split)
        if self.mixing and self.mixing.weights:
            shares = self.mixing.shares([len(source) for source in encoded])
            for split, weight, share in zip(self.splits, self.mixing.weights, shares, strict=True):
                if weight and not share:
                    _log.warning("%s: its weight is worth less than a row. Raise it, or raise rows.", split.title)
        return encoded


def sources_of(
    data: Data | Mixture, recipe: Recipe, only: str | None = None, cache_dir: PathLike | None = None
) -> list[SplitSources]:
    """One for each split."""
    if not isinstance(data, Mixture):
        return [SplitSources([split]) for split in splits_of(data, recipe, only, cache_dir)]
    by_name: dict[str, list[SourceSplit]] = {}
    for splits in splits_by_source(data.sources, recipe, only, cache_dir, may_fit=True).values():
        for split in splits:
            by_name.setdefault(split.name, []).append(split)
    if (data.weights or data.rows) and "train" not in split_names(data):
        _log.warning("weights and rows have no effect, since no split is named train. Others are joined whole.")
    return [SplitSources(splits, _mixing(data, splits)) for splits in by_name.values()]


def split_names(data: Data | Mixture) -> list[str]:
    sources = data.sources.values() if isinstance(data, Mixture) else [named_splits(data)]
    return list(dict.fromkeys(name for named in sources for name in named))


def _mixing(mixture: Mixture, splits: Sequence[SourceSplit]) -> MixtureShares:
    _check_columns(splits)
    names = tuple(split.source for split in splits)
    mixing = MixtureShares(names, tuple(map(list(mixture.sources).index, names)))
    if splits[0].name != "train":
        return mixing
    for name, weight in (mixture.weights or {}).items():
        if weight and name not in names:
            raise SettingsError(
                f"The source {name} has a weight, but no split train, only {', '.join(mixture.sources[name])}. "
                'Pass it as {"train": rows}, or weigh it 0.'
            )
    weights = tuple(mixture.weights[name] for name in names) if mixture.weights else None
    return mixing._replace(weights=weights, rows=mixture.rows)


def _check_columns(splits: Sequence[SourceSplit]) -> None:
    first, *others = splits
    columns = set(output_columns(first.recipe))
    if any(column.name == SOURCE_INDEX.name for column in columns):
        raise SettingsError(f"A mixture adds the column {SOURCE_INDEX.name}. Rename that of {first.recipe.name}.")
    for split in others:
        if differing := sorted({column.name for column in columns ^ set(output_columns(split.recipe))}):
            raise SettingsError(
                f"{first.source} and {split.source} cannot share a batch, since {first.recipe.name} makes other "
                f"columns of them: {', '.join(differing)}. Remove the input columns that only one of them has."
            )
