"""The configs and splits that the card of a Hub repository gives its files."""

import fnmatch
import posixpath
import re
from typing import Any

import yaml

from turnloom._io.files import File
from turnloom._io.finding import split_by_name
from turnloom.errors import InputError, SettingsError

_FRONT_MATTER = re.compile(r"\s*---\r?\n(.*?)\r?\n---", re.DOTALL)
_LONGEST_CARD = 1 << 22


def splits_by_card(files: list[File], corpus: str, name: str | None) -> dict[str, list[File]]:
    """Empty if a folder's README.md lists none. `name` is the config that was asked for."""
    card = next((file for file in files if str(file.path) == "README.md"), None)
    configs, corpus = _configs(card) if card else {}, corpus.partition("/")[0]
    if card is None or not configs:
        if name:
            raise SettingsError(f"{corpus}/{name} is not a corpus, nor a config in the files' card. Choose {corpus}.")
        return {}
    defaults = [own for own, config in configs.items() if config.get("default") or own == "default"]
    name = name or next(iter(configs if len(configs) == 1 else defaults), None)
    if name not in configs:
        choice = f"--corpus {corpus}/{next(iter(configs))} (name={next(iter(configs))!r})"
        raise SettingsError(f"{card.name} has the configs {', '.join(configs)}. Choose one, as in {choice}.")
    splits = _by_names(files, configs[name]) if configs[name].get("data_files") is None else {}
    for split, patterns in _patterns(configs[name], card).items():
        matched = [file for file in files if file is not card and any(_matches(file, own) for own in patterns)]
        if matched:  # only some splits may have been downloaded
            splits[re.sub(r"\W", "_", split)] = matched
    if not splits and len(configs) > 1:
        raise InputError(f"{card.name} names no file of the config {name} that is there. Download its files too.")
    return splits


def _configs(card: File) -> dict[str, dict[str, Any]]:
    with card.open() as stream:
        front = _FRONT_MATTER.match(stream.read(_LONGEST_CARD).decode("utf-8-sig", "replace"))
    try:
        found = yaml.safe_load(front[1]) if front else None
    except (yaml.YAMLError, RecursionError):
        return {}
    listed = found.get("configs") if isinstance(found, dict) else None
    configs = [own for own in listed if isinstance(own, dict)] if isinstance(listed, list) else []
    return {str(config.get("config_name", "default")): config for config in configs}


def _by_names(files: list[File], config: dict[str, Any]) -> dict[str, list[File]]:
    """A config that names only its folder has its splits in the names below that."""
    folder = config.get("data_dir")
    splits: dict[str, list[File]] = {}
    for file in files if folder else ():
        if file.path.is_relative_to(str(folder)) and (split := split_by_name(file.path.relative_to(str(folder)))):
            splits.setdefault(split, []).append(file)
    return splits


def _patterns(config: dict[str, Any], card: File) -> dict[str, list[str]]:
    """Files that are given no split are for training."""
    given, folder = config.get("data_files") or [], str(config.get("data_dir") or "")
    patterns: dict[str, list[str]] = {}
    for entry in given if isinstance(given, list) else [given]:
        split, paths = (entry.get("split"), entry.get("path")) if isinstance(entry, dict) else ("train", entry)
        paths = paths if isinstance(paths, list) else [paths]
        if not isinstance(split, str) or not all(isinstance(path, str) for path in paths):
            raise InputError(f"{card.name}: data_files needs a split and a path. Mend the card, or pass the files.")
        patterns.setdefault(split, []).extend(posixpath.normpath(posixpath.join(folder, path)) for path in paths)
    return patterns


def _matches(file: File, pattern: str) -> bool:
    """`File.path` has lost its compression suffix. One star stays within a folder."""
    path = posixpath.join(*file.path.parts[:-1], posixpath.basename(file.name))
    is_as_deep = "**" in pattern or path.count("/") == pattern.count("/")
    return is_as_deep and fnmatch.fnmatchcase(path, pattern.replace("**/", "*"))
