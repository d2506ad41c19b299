"""How long rows really are, and how wide a batch of them is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turnloom._core.columns import (
    Batch,
    Column,
    batch_rows,
    features_of,
    fixed_dimensions,
    padded,
    taken,
    tensor_columns,
)
from turnloom._core.json_columns import decoded
from turnloom._core.ragged import Array, used_lengths
from turnloom.errors import SettingsError


@dataclass(frozen=True)
class Padding:
    """Ragged columns are always padded to a batch's longest. With `cuts`, so are those that have a mask."""

    cuts: bool = False
    multiple: int = 1

    def arrays(self, columns: Sequence[Column], batch: Batch, rows: Array | slice, lengths: Batch) -> dict[str, Any]:
        """These rows of a larger batch, whose `lengths_of` are given. Text comes as Python's lists."""
        widths = {name: -(-int(own[rows].max()) // self.multiple) * self.multiple for name, own in lengths.items()}
        batch = taken(columns, batch, rows)
        arrays: dict[str, Any] = padded(columns, batch, widths)
        texts = [column for column in columns if column.is_text]
        for field in features_of(texts).arrow_schema if texts else ():
            arrays[field.name] = [decoded(value, field.type) for value in batch[field.name].to_pylist()]
        for column in columns if self.cuts else ():
            if column.mask and not column.width_name:
                arrays[column.name] = arrays[column.name][..., : widths[column.mask] or 1]
        return arrays


def lengths_of(columns: Sequence[Column], batch: Batch, masks: bool) -> dict[str, Array]:
    """Each row's longest list in each ragged dimension, and with `masks` in each mask."""
    lengths: dict[str, Array] = {}
    for column in columns:
        if column.width_name:
            name, own = column.width_name, batch[column.name].lengths
        elif masks and column.mask == column.name:
            name, own = column.name, used_lengths(batch[column.name])
        else:
            continue
        by_row = own.reshape(batch_rows(columns, batch), _lists_in_a_row(column))
        lengths[name] = np.maximum(lengths.get(name, 0), by_row.max(axis=1, initial=0))
    return lengths


def costs_of(columns: Sequence[Column], lengths: Batch) -> Array:
    """A matrix of row by view: the positions that a row would fill in a batch of its own."""
    lists = {column.width_name or column.name: _lists_in_a_row(column) for column in columns}
    return np.stack([own * lists[name] for name, own in lengths.items()], axis=1)


def _lists_in_a_row(column: Column) -> int:
    return math.prod(fixed_dimensions(column) if column.width_name else fixed_dimensions(column)[:-1])


def check_has_lengths(columns: Sequence[Column], option: str) -> None:
    by_name = {column.name: column for column in tensor_columns(columns)}
    if not any(column.mask or column.width_name for column in by_name.values()):
        raise SettingsError(
            f"{option} needs to know how long each row is, and no column here is ragged or has a mask. Leave it out. "
            "In a recipe of your own, give Column a mask; for a finished output, build Parquet."
        )
    for column in by_name.values():
        mask = by_name.get(column.mask or "")
        if column.mask and not (mask and mask.mask == mask.name and column.shape[-1:] == mask.shape[-1:] != ()):
            raise SettingsError(
                f"The column {column.name} has the mask {column.mask}, which must be a column of the same width "
                "that has itself as its mask."
            )
