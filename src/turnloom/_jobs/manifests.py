"""The job that made an output, from its manifest."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from turnloom._catalog.names import CORPORA, RECIPES, corpus_named
from turnloom._core.options import Option, options_of
from turnloom._io.own_files import HIDDEN
from turnloom._jobs.trust import check_names
from turnloom._output.manifest import Manifest
from turnloom.errors import SettingsError

_ONLY_SOURCE = "main"


def job_of(manifest: Manifest, known: Mapping[str, Any]) -> dict[str, Any]:
    """As its YAML file would hold it. An input that is not `known` from the cache stands under its bare name."""
    check_names(manifest)
    splits = manifest["splits"]
    if "sources" in manifest:
        sources = {
            name: _source(entry, {split: own["sources"].get(name) for split, own in splits.items()}, known, name)
            for name, entry in manifest["sources"].items()
        }
    else:
        sources = {_ONLY_SOURCE: _source(manifest, splits, known, "")}
    if len(sources) == 1 and "sources" in manifest:  # a weight keeps it a mixture
        sources = {name: {"weight": 1.0} | source for name, source in sources.items()}
    output = {"format": manifest["format"], "compression": manifest["compression"], "num_shards": _shards(splits)}
    job = {"sources": sources, "rows": manifest.get("mixture_rows"), "splits": list(splits)}
    return _given(job | {"recipe": _recipe(manifest["recipe"], known), "output": _given(output)})


def differences(old: Manifest, new: Manifest) -> Iterator[str]:
    """Nothing where the shards are the same. Otherwise the causes that the manifests show, and which splits differ."""
    differing = [
        name
        for name, split in old["splits"].items()
        if _hashes(split["shards"]) != _hashes(new["splits"][name]["shards"])
    ]
    if not differing:
        return
    yield f"the shards of {' and '.join(differing)} differ"
    hashes = {file["xxh3"] for split in old["splits"].values() for file in split["inputs"]}
    inputs = (file for name in differing for file in new["splits"][name]["inputs"])
    yield from dict.fromkeys(f"{file['name']} has changed" for file in inputs if file["xxh3"] not in hashes)
    if old["turnloom_version"] != new["turnloom_version"]:
        yield f"turnloom was at {old['turnloom_version']}"
    settings = new["recipe"]["settings"]
    yield from (
        f"{name} has changed" for name, value in old["recipe"]["settings"].items() if settings.get(name) != value
    )


def _source(entry: Mapping[str, Any], splits: Mapping[str, Any], known: Mapping[str, Any], name: str) -> dict[str, Any]:
    splits = {split: own for split, own in splits.items() if own}
    for split, own in splits.items():
        if "provenance" in own:
            raise SettingsError(
                f"The rows of {split} were selected or made in Python, which a manifest does not record. "
                "Run that program again."
            )
    request, corpus = known.get("sources", {}).get(name) or {}, entry["corpus"]["name"]
    if not CORPORA.is_installed(corpus.partition("/")[0]):
        corpus = request.get("corpus", corpus)
    options = entry["corpus"]["options"] | request.get("options", {})
    if CORPORA.knows(corpus.partition("/")[0]):
        options = _changed(options, options_of(corpus_named(corpus)[0].BUILDER_CONFIG_CLASS))
    return _given(
        {
            "corpus": corpus,
            "data": request.get("data", _bare_names(splits)),
            "options": options,
            "weight": entry.get("weight"),
        }
    )


def _bare_names(splits: Mapping[str, Any]) -> list[str]:
    """A file that gave several splits, such as an archive, divides itself."""
    users: dict[str, list[str]] = {}
    for split, own in splits.items():
        for file in own["inputs"]:
            users.setdefault(file["name"], []).append(split)
    return [name if len(its) > 1 else f"{its[0]}={name}" for name, its in users.items()]


def _recipe(entry: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    name = entry["name"] if RECIPES.is_installed(entry["name"]) else known.get("recipe", entry["name"])
    settings = dict(entry["settings"])
    for setting, value in entry["settings"].items():
        if isinstance(value, dict):  # a tokenizer or a file of words, by its hash. Words with no file are counted.
            settings[setting] = value.get("name", HIDDEN if setting == "vectors" else None)
    settings |= known.get("settings", {})
    specs = options_of(RECIPES.named(name), plain=True) if RECIPES.knows(name) else ()
    # The tokenizer is always named, since one that was not chosen is refused for text that it does not suit.
    return _given({"name": name, "settings": _changed(settings, (spec for spec in specs if spec.name != "tokenizer"))})


def _shards(splits: Mapping[str, Any]) -> int | None:
    """The number that was asked for, unless the splits show that each got as many as its size needs."""
    most = max(len(split["shards"]) for split in splits.values())
    is_fixed = all(len(split["shards"]) == min(most, split["written"]) for split in splits.values())
    return most if is_fixed else None


def _changed(values: Mapping[str, Any], specs: Iterable[Option]) -> dict[str, Any]:
    defaults = json.loads(json.dumps({spec.name: spec.default for spec in specs}, default=str))
    return {name: value for name, value in values.items() if value != defaults.get(name)}


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [], {})}


def _hashes(shards: Iterable[Mapping[str, Any]]) -> list[str]:
    return [shard["xxh3"] for shard in shards]
