"""What a manifest leaves out since it may be published: where the inputs are, and whom they name.

It is kept in the cache, which holds the text itself, so that the manifest can be run again on this machine.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from turnloom._cache.leases import hold
from turnloom._core.hashing import digest
from turnloom._engine.settings import open_ended
from turnloom._engine.sources import SplitSources
from turnloom._io.storage import replacing, writing_cache
from turnloom._output.manifest import Manifest
from turnloom.processing import Recipe


def remember(manifest: Manifest, recipe: Recipe, splits: Sequence[SplitSources]) -> None:
    given = open_ended(recipe)
    paths = {name: os.path.expanduser(value) for name, value in given.items() if isinstance(value, str | os.PathLike)}
    record = {
        "recipe": f"{type(recipe).__module__}:{type(recipe).__qualname__}",
        "settings": {name: os.path.abspath(path) for name, path in paths.items() if os.path.exists(path)},
        "sources": {split.source: split.provenance.request for sources in splits for split in sources.splits},
    }
    path = _path(manifest, splits[0].cache)
    hold(splits[0].cache, path)
    with writing_cache(splits[0].cache), replacing(path) as partial:
        partial.write_text(json.dumps(record, default=str), encoding="utf-8")


def recall(manifest: Manifest, cache: Path) -> dict[str, Any]:
    """Empty on another machine, or once it is pruned."""
    try:
        return dict(json.loads(_path(manifest, cache).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _path(manifest: Manifest, cache: Path) -> Path:
    read = {name: [split["inputs"], split["rows_xxh3"]] for name, split in manifest["splits"].items()}
    return cache / "inputs" / f"{digest(manifest['recipe'], manifest['corpus'], read)}.json"
