"""File formats. Each follows a recipe's declared columns, and none knows a recipe by name."""

from collections.abc import Mapping
from typing import Any

from turnloom._core.columns import Column
from turnloom._formats.arrow import Arrow, Parquet
from turnloom._formats.base import Format
from turnloom._formats.jsonl import JsonLines
from turnloom._formats.tfrecord import GzipTfRecord, TfRecord
from turnloom._formats.torch import Torch
from turnloom.errors import SettingsError

FORMATS: dict[tuple[str, str | None], type[Format]] = {
    ("parquet", None): Parquet,
    ("arrow", None): Arrow,
    ("jsonl", None): JsonLines,
    ("tfrecord", None): TfRecord,
    ("tfrecord", "gzip"): GzipTfRecord,
    ("torch", None): Torch,
}
NAMES = tuple(dict.fromkeys(name for name, _ in FORMATS))


def format_named(name: str, compression: str | None) -> type[Format]:
    if name not in NAMES:
        raise SettingsError(f"There is no format {name!r}. Choose from {', '.join(NAMES)}.")
    if (name, compression) not in FORMATS:
        raise SettingsError(f"--compression {compression} does not apply to {name}. Only tfrecord takes one: gzip.")
    return FORMATS[name, compression]


def stored_format(manifest: Mapping[str, Any], split: Mapping[str, Any]) -> Format:
    """That of a split's entry in a manifest."""
    columns = [Column(**entry | {"shape": tuple(entry["shape"])}) for entry in split["columns"]]
    format = format_named(manifest["format"], manifest["compression"])
    format.check_holds(columns)
    return format(columns, split["widths"])
