"""`Recipe.collator`: rows that were made before, as a batch of torch tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from turnloom._core.columns import conform, model_dtype, tensor_columns
from turnloom._core.options import check_count
from turnloom._core.packed import MASK_GUARD, ancestor_mask
from turnloom._core.recipe import Recipe, Row
from turnloom._engine.padding import Padding, lengths_of
from turnloom._engine.settings import load_resources
from turnloom.errors import SettingsError


class Collator:
    """A trainer removes the columns that its model does not take, so any may be missing.

    The types and sizes of columns can follow from the data, such as a label's. So only padding is as declared.
    """

    def __init__(self, recipe: Recipe, multiple: int | None) -> None:
        check_count("pad_to_multiple_of", multiple)
        load_resources(recipe)
        self._columns, self._multiple, self._is_packed = recipe.columns(), multiple or 1, bool(recipe.pack_length)
        if not tensor_columns(self._columns):
            raise SettingsError("These rows are only text, so there are no tensors to collate.")

    def __call__(self, rows: Sequence[Row]) -> dict[str, Any]:
        import torch

        values = {name: [_listed(row[name]) for row in rows] for name in rows[0]}
        if self._is_packed:
            if "position_ids" not in values:
                raise SettingsError("Packed rows need their position_ids, which this model does not take. Do not pack.")
            values.pop(MASK_GUARD.name, None)
        padded = [
            own
            for own in tensor_columns(self._columns)
            if own.name in values and (own.width_name or own.mask in values)
        ]
        batch = {own.name: conform(own, values[own.name], len(rows)) for own in padded}
        arrays = Padding(True, self._multiple).arrays(
            padded, batch, slice(0, len(rows)), lengths_of(padded, batch, True)
        )
        tensors = {own.name: torch.from_numpy(arrays[own.name].astype(model_dtype(own))) for own in padded}
        if self._is_packed:
            tensors[MASK_GUARD.name] = ancestor_mask(tensors["position_ids"])
        left_out = {own.name for own in self._columns if not own.is_tensor}
        return {
            name: tensors[name] if name in tensors else _stacked(values[name])
            for name in values | tensors
            if name not in left_out
        }


def as_tensors(rows: Sequence[Row]) -> dict[str, Any]:
    """Of rows that need no padding."""
    return {name: _stacked([_listed(row[name]) for row in rows]) for name in rows[0]}


def _listed(value: Any) -> Any:
    """A dataset's format may give arrays or tensors."""
    if isinstance(value, list) and value and hasattr(value[0], "tolist"):
        return list(map(_listed, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _stacked(values: list[Any]) -> Any:
    """A tensor of numbers that have one shape. Anything else, such as a kept column of ids, stays a list."""
    import torch

    try:
        array = np.asarray(values)
    except ValueError:
        return values
    return (
        torch.from_numpy(array.astype("float32" if array.dtype.kind == "f" else "int64"))
        if array.dtype.kind in "biuf"
        else values
    )
