"""JSON files that hold several splits, each under its name."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from turnloom._io.files import File
from turnloom._io.finding import split_by_name
from turnloom.builders._readers.json_records import Search, json_records
from turnloom.builders._readers.reader import Reader

_KEYS = ("train", "training", "dev", "valid", "validation", "val", "test")


def splits_in(file: File, encoding: str, given: str) -> set[str]:
    """`given` is the split of the records that are under no such key."""
    keys = {around.key for _, _, around in json_records(file, encoding, Search(_KEYS))}
    return {_split(key) or given for key in keys} or {given}


def by_splits_in(splits: dict[str, list[File]], find: Callable[[File, str], set[str]]) -> dict[str, list[File]]:
    regrouped: dict[str, list[File]] = {}
    for given, files in splits.items():
        for file in files:
            for split in find(file, given):
                regrouped.setdefault(split, []).append(file)
    return regrouped


def own_records(reader: Reader, parse: Callable[[Any], Any]) -> Iterator[Any]:
    """Parse those of the reader's split."""
    return reader.json(
        lambda record: parse(record) if _split(reader.enclosing.key) in (None, reader.split) else None, inside=_KEYS
    )


def _split(key: str | None) -> str | None:
    return split_by_name(PurePosixPath(key)) if key else None
