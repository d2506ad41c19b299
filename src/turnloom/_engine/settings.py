"""A recipe's settings by content: a tokenizer or a file counts by what is in it, and not by its name."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from datasets.fingerprint import Hasher

from turnloom._core.hashing import digest, stream_digest
from turnloom._core.options import options_of, warn_of_no_effect
from turnloom._core.recipe import Recipe, SideFiles, SplitInfo, setting_fields

R = TypeVar("R", bound=Recipe)

_HASHED_BYTES = 64 << 20  # a larger file, such as the weights beside a tokenizer, counts by its size and times
_LOADED_FROM = "_loaded_from"


def load_resources(recipe: Recipe) -> None:
    """Load the tokenizer or vocabulary, and load it again if its file or object has changed since the last run."""
    contents, held = _contents(recipe), vars(recipe)
    if held.setdefault(_LOADED_FROM, {}) != contents:
        for name in _loaded(recipe):
            del held[name]
        held[_LOADED_FROM] = contents
    recipe.resources()


def for_split(recipe: R, split: SplitInfo) -> R:
    """A copy that knows its split. It starts with the recipe's cached properties, such as its tokenizer."""
    copied = dataclasses.replace(recipe, input_split=split)
    vars(copied).update({name: vars(recipe)[name] for name in [*_loaded(recipe), _LOADED_FROM] if name in vars(recipe)})
    return copied


def named_contents(recipe: Recipe) -> dict[str, Any]:
    """What the settings name: as it was loaded, or else as it is now."""
    return dict(vars(recipe)[_LOADED_FROM]) if _LOADED_FROM in vars(recipe) else _contents(recipe)


def _loaded(recipe: Recipe) -> list[str]:
    return [name for name in vars(recipe) if isinstance(getattr(type(recipe), name, None), functools.cached_property)]


def settings_of(recipe: Recipe) -> dict[str, Any]:
    """As the manifest lists them."""
    return _given(recipe) | {name: resource.entry for name, resource in recipe.resources().items()}


def settings_key(recipe: Recipe) -> str:
    """For caches. It also covers the files and objects that a user's recipe loads by itself."""
    contents = vars(recipe).get(_LOADED_FROM, {})
    return digest(settings_of(recipe), {name: contents[name] for name in contents.keys() - recipe.resources().keys()})


def lasting_settings(recipe: Recipe) -> dict[str, Any]:
    """For a stream's state, which must outlast the process and upgrades of libraries."""
    defaults = {field.name: field.default for field in setting_fields(recipe)}
    # The text of another object may hold its address.
    plain = (str, int, float, tuple, type(None))
    given = {
        name: value for name, value in _given(recipe).items() if isinstance(value, plain) or value != defaults[name]
    }
    return given | {name: resource.lasting_digest for name, resource in recipe.resources().items()}


def warn_of_settings(recipe: Recipe, idle: Mapping[str, str], title: str) -> None:
    """Of those that were given. `idle` says why each would have no effect."""
    for field in setting_fields(recipe):
        if field.name in idle and getattr(recipe, field.name) != field.default:
            warn_of_no_effect(field.name, idle[field.name], f"{title}: ")


def side_files(recipe: Recipe) -> SideFiles:
    return {path: write for found in recipe.resources().values() for path, write in found.side_files().items()}


def named_files(recipe: Recipe) -> list[str]:
    """The local files that the settings name, which nothing may write over."""
    return [str(file) for value in open_ended(recipe).values() for file in _files(value)]


def _given(recipe: Recipe) -> dict[str, Any]:
    return {field.name: getattr(recipe, field.name) for field in setting_fields(recipe)}


def open_ended(recipe: Recipe) -> dict[str, Any]:
    """A choice such as style="transformers" names no folder, even where there is one of that name."""
    choices = {spec.name for spec in options_of(type(recipe)) if spec.choices}
    return {name: value for name, value in _given(recipe).items() if name not in choices}


def _contents(recipe: Recipe) -> dict[str, Any]:
    """For each setting that names files or holds an object, something that changes when they do."""
    found: dict[str, Any] = {}
    for name, value in open_ended(recipe).items():
        if files := list(_files(value)):
            found[name] = [(file.name, _file_content(file)) for file in files]
        elif not isinstance(value, str | os.PathLike | int | float | tuple | None):
            found[name] = _object_content(value)
    return found


def _files(value: Any) -> Iterator[Path]:
    """Those that a path, a folder or a short list of them stands for. A long list is a vocabulary."""
    for item in value if isinstance(value, tuple | list) and len(value) <= 100 else [value]:
        if isinstance(item, str | os.PathLike) and item and "\0" not in os.fspath(item):
            path = os.path.expanduser(item)
            yield from filter(os.path.isfile, sorted(Path(path).glob("*")) if os.path.isdir(path) else [Path(path)])


def _file_content(file: Path) -> object:
    status = file.stat()
    if status.st_size > _HASHED_BYTES or not os.access(file, os.R_OK):
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    with file.open("rb") as stream:
        return stream_digest(stream)


def _object_content(value: object) -> str:
    if backend := getattr(value, "backend_tokenizer", None):  # far quicker than pickling a tokenizer of transformers
        return digest(
            backend.to_str(), *(getattr(value, name, None) for name in ("special_tokens_map", "chat_template"))
        )
    try:
        return str(Hasher.hash(value))
    except Exception:  # a recipe that runs in one process may hold what cannot be pickled
        return repr(value)
