"""Any dataset, or dict of them, as splits that each have the recipe fitted and bound to their columns."""

import contextlib
import logging
import pickle
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import datasets
import pyarrow as pa

from turnloom._cache.provenance import Provenance
from turnloom._core.hashing import code_digest, digest, rows_digest
from turnloom._core.inputs import Rows, batches
from turnloom._core.recipe import Recipe, SplitInfo
from turnloom._core.tables import RESPONSES
from turnloom._engine.inspecting import inspected
from turnloom._engine.kept import output_columns
from turnloom._engine.settings import for_split, load_resources, named_files, settings_key, warn_of_settings
from turnloom._io.storage import PathLike
from turnloom.errors import SettingsError, TurnloomError

Data: TypeAlias = Rows | Mapping[str, Rows]

_log = logging.getLogger("turnloom")
ENCODING_CODE = ("_core", "_io", "processing", "_engine")


@dataclass(frozen=True)
class SourceSplit:
    """`recipe` is bound to this split, and `cache` is where its token rows go."""

    data: Rows
    recipe: Recipe
    provenance: Provenance
    cache: Path
    source: str = ""  # its name in a mixture

    @property
    def name(self) -> str:
        return self.recipe.input_split.name

    @property
    def title(self) -> str:
        """For warnings."""
        return f"{self.recipe.name} on {self.name}" + (f" of {self.source}" if self.source else "")

    @property
    def is_stream(self) -> bool:
        return isinstance(self.data, datasets.IterableDataset)

    @property
    def inputs(self) -> list[str]:
        """The columns that the recipe is given."""
        return [name for name in input_names(self.recipe) if name in self.recipe.input_split.features]

    def opened(self) -> Rows:
        """The rows for one pass. Cached ones are mapped anew, so that their pages leave memory when the pass ends."""
        is_mapped = isinstance(self.data, datasets.Dataset) and self.data.cache_files
        return pickle.loads(pickle.dumps(self.data.with_format(None))) if is_mapped else self.data

    def content(self, size: int = 1024) -> Iterator[pa.Table]:
        """The rows, less what depends on where their files are."""
        declared = (*self.recipe.needs, *self.recipe.uses, *self.recipe.keep_columns, RESPONSES)
        return batches(self.opened(), [name for name in self.inputs if name in declared], size)

    @cached_property
    def rows_digest(self) -> str:
        return rows_digest(self.content())

    @cached_property
    def key(self) -> str:
        """Changes with the rows, the recipe, its settings, the tokenizer and the code."""
        code = code_digest(ENCODING_CODE, type(self.recipe))
        return digest(self.rows_digest, self.recipe.name, settings_key(self.recipe), self.recipe.input_split, code)

    def local_inputs(self) -> list[str]:
        """The files that these rows are made from, which nothing may write over."""
        cached = [file["filename"] for file in getattr(self.data, "cache_files", ())]
        return [*(file.address for file in self.provenance.inputs), *cached, *named_files(self.recipe)]


def input_names(recipe: Recipe) -> list[str]:
    """`source` comes along for error messages, and `responses` to give each a row."""
    return list(dict.fromkeys([*recipe.needs, *recipe.uses, *recipe.keep_columns, "source", RESPONSES]))


def splits_of(
    data: Data, recipe: Recipe, only: str | None = None, cache_dir: PathLike | None = None
) -> list[SourceSplit]:
    return splits_by_source({"": named_splits(data)}, recipe, only, cache_dir, isinstance(data, Mapping))[""]


def named_splits(data: Data) -> dict[str, Rows]:
    if isinstance(data, Mapping) and not data:
        raise SettingsError("The data holds no splits.")
    return dict(data) if isinstance(data, Mapping) else {_name_of(data): data}


def check_has_split(names: Collection[str], wanted: str | None) -> None:
    if wanted is not None and wanted not in names:
        raise SettingsError(f"There is no split {wanted}. The data holds {', '.join(names)}.")


def splits_by_source(
    sources: Mapping[str, Mapping[str, Rows]],
    recipe: Recipe,
    only: str | None,
    cache_dir: PathLike | None,
    may_fit: bool,
) -> dict[str, list[SourceSplit]]:
    """One recipe serves all sources, so what it learns it learns from all their training rows."""
    if not isinstance(recipe, Recipe):
        raise SettingsError(f"The recipe must be an object such as turnloom.MpcBert(), not {recipe!r}.")
    names = dict.fromkeys(name for named in sources.values() for name in named)
    check_has_split(names, only)
    seen = _inspected(sources, recipe, only)
    load_resources(recipe)
    if any(for_split(recipe, split).needs_fit() for _, _, split in seen):
        if not may_fit or "train" not in names:
            raise SettingsError(
                f"The recipe {recipe.name} must first learn from a training split. Pass all splits with one named "
                "train, or pass recipe.fit(train), or give it what it would learn, such as --vocabulary."
            )
        known = seen if only in (None, "train") else _inspected(sources, recipe, "train")
        recipe = recipe.fit(_joined([(rows, split) for _, rows, split in known if split.name == "train"], recipe))
        load_resources(recipe)
    splits: dict[str, list[SourceSplit]] = {source: [] for source in sources}
    for source, rows, split in seen:
        provenance = Provenance.of(rows)
        found = SourceSplit(rows, for_split(recipe, split), provenance, provenance.cache_folder(cache_dir), source)
        _warn_of_idle(found)
        if recipe.keep_columns:
            output_columns(found.recipe)  # which refuses them before any work
        splits[source].append(found)
    return splits


@contextlib.contextmanager
def naming(source: str) -> Iterator[None]:
    """Say in an error which source of a mixture it is about."""
    try:
        yield
    except TurnloomError as error:
        if source:
            error.args = (f"In the source {source}: {error}",)
        raise


def _inspected(
    sources: Mapping[str, Mapping[str, Rows]], recipe: Recipe, only: str | None
) -> list[tuple[str, Rows, SplitInfo]]:
    seen = []
    for source, named in sources.items():
        with naming(source):
            seen += [(source, *inspected(str(name), named[name], recipe)) for name in named if only in (None, name)]
    return seen


def _joined(parts: list[tuple[Rows, SplitInfo]], recipe: Recipe) -> Rows:
    """The columns that the recipe needs and all parts have, in the types of the first part."""
    if len(parts) == 1:
        return parts[0][0]
    shared = [name for name in recipe.needs if all(name in split.features for _, split in parts)]
    features = datasets.Features({name: parts[0][1].features[name] for name in shared})
    streams = (rows.to_iterable_dataset() if isinstance(rows, datasets.Dataset) else rows for rows, _ in parts)
    return datasets.concatenate_datasets([rows.select_columns(shared).cast(features) for rows in streams])


def _name_of(rows: Rows) -> str:
    """A slice such as "test[:10]" is still of the test split."""
    found = re.match(r"\w+", str(getattr(rows, "split", None) or ""))
    return found[0] if found else "train"


def _warn_of_idle(split: SourceSplit) -> None:
    warn_of_settings(split.recipe, split.recipe.idle_settings(), split.title)
    for notice in split.recipe.notices():
        _log.warning("%s: %s.", split.title, notice)
