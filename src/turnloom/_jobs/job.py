"""A job: sources with their options and weights, a recipe and an output."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

from turnloom._catalog.loading import load_dataset
from turnloom._catalog.names import RECIPES, corpus_named
from turnloom._core.options import Option, options_of
from turnloom._engine.mixture import mix
from turnloom._engine.splits import naming
from turnloom._formats import NAMES
from turnloom._jobs.reading import Fragment
from turnloom.builders._base.inputs import data_files_of
from turnloom.errors import SettingsError
from turnloom.processing import Recipe


def _key(name: str, kind: type, choices: tuple[str, ...] = (), minimum: int | None = None) -> Option:
    return Option(name, None, "", kind, choices, False, minimum, None)


_OUTPUT = [
    _key("path", str),
    _key("format", str, NAMES),
    _key("compression", str, ("gzip",)),
    _key("num_shards", int, minimum=1),
]


class Source(NamedTuple):
    corpus: str
    data: list[str]
    options: dict[str, Any]
    weight: float | None


@dataclass(frozen=True)
class Job:
    """`output` holds arguments of `build`, and its `path`."""

    sources: Mapping[str, Source]
    recipe: Recipe
    output: Mapping[str, Any]
    rows: int | None
    splits: list[str]

    @classmethod
    def of(cls, whole: Fragment) -> "Job":
        parts = whole.entries(["sources", "recipe", "output", "rows", "splits"], ["sources", "recipe"])
        recipe, named = _recipe(parts["recipe"]), parts["sources"].entries()
        sources = {name: _source(part) for name, part in named.items()}
        if not sources:
            raise parts["sources"].error("sources is empty. Give at least one, by a name of your choice.")
        unweighed = [name for name, source in sources.items() if source.weight is None]
        if 0 < len(unweighed) < len(sources):
            raise named[unweighed[0]].error(f"{unweighed[0]} has no weight. Give every source one, or none.")
        return cls(
            sources,
            recipe,
            parts["output"].options(_OUTPUT) if "output" in parts else {},
            parts["rows"].value(_key("rows", int, minimum=1)) if "rows" in parts else None,
            [item.text() for item in parts["splits"].items()] if "splits" in parts else [],
        )

    @property
    def only_split(self) -> str | None:
        """It is chosen when building, since the recipe may have to learn from another."""
        return self.splits[0] if len(self.splits) == 1 else None

    def load(self, cache_dir: str | None, num_proc: int | None, executor: Executor | None) -> Any:
        """One source with no weight is a plain corpus, and has no `source_index`."""
        loaded, how = {}, dict[str, Any](cache_dir=cache_dir, num_proc=num_proc, executor=executor)
        for name, source in self.sources.items():
            with naming(name):
                loaded[name] = load_dataset(
                    source.corpus, data_files=data_files_of(source.data), **how, **source.options
                )
        if len(self.splits) > 1:
            if missing := set(self.splits).difference(*loaded.values()):
                raise SettingsError(f"No source has the split {min(missing)}. Check splits, and the files' names.")
            loaded = {
                name: {split: own[split] for split in own if split in self.splits} for name, own in loaded.items()
            }
        weights = {name: source.weight for name, source in self.sources.items() if source.weight is not None}
        if len(loaded) == 1 and not weights and self.rows is None:
            return next(iter(loaded.values()))
        return mix(loaded, weights or None, rows=self.rows)


def _recipe(part: Fragment) -> Recipe:
    parts = part.entries(["name", "settings"], ["name"])
    name = parts["name"].text()
    with parts["name"].blamed():
        kind = RECIPES.named(name)
    settings = parts["settings"].options(options_of(kind, plain=True)) if "settings" in parts else {}
    with part.blamed():
        try:
            return kind(**settings)
        except TypeError as error:
            raise SettingsError(f"{name} needs more settings ({error}).") from error


def _source(part: Fragment) -> Source:
    parts = part.entries(["corpus", "data", "options", "weight"], ["corpus"])
    corpus = parts["corpus"].text()
    with parts["corpus"].blamed():
        config = corpus_named(corpus)[0].BUILDER_CONFIG_CLASS
    return Source(
        corpus,
        [item.text() for item in parts["data"].items()] if "data" in parts else [],
        parts["options"].options(options_of(config)) if "options" in parts else {},
        parts["weight"].value(_key("weight", float, minimum=0)) if "weight" in parts else None,
    )
