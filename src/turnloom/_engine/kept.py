"""`keep_columns`: a source's own columns, which ride through the token rows to the output."""

import json
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.columns import Column
from turnloom._core.inputs import refuse
from turnloom._core.json_columns import stored_type
from turnloom._core.ragged import numbers, one_chunk
from turnloom._core.recipe import SOURCE_ROW, Recipe
from turnloom.errors import SettingsError

KEPT = "kept/"  # before such a column's name among the token rows, where the recipe may have the same name
_NUMBERS = ("int8", "int16", "int32", "int64", "float32")


def output_columns(recipe: Recipe) -> list[Column]:
    own = list(recipe.columns())
    for name in recipe.keep_columns:
        if name not in recipe.input_split.features:
            raise SettingsError(
                f"There is no column {name} to keep. The rows have {', '.join(recipe.input_split.features)}."
            )
        if any(column.name == name for column in own):
            raise SettingsError(f"{recipe.name} makes a column {name} of its own. Rename yours, to keep it.")
    if recipe.keep_columns and recipe.pack_length:
        raise SettingsError("A packed row is made from several, so it can keep no columns. Leave out one of the two.")
    return own + [_column(name, recipe.input_split.features[name]) for name in dict.fromkeys(recipe.keep_columns)]


def with_kept(encoded: pa.Table, batch: pa.Table, recipe: Recipe) -> pa.Table:
    if not recipe.keep_columns:
        return encoded
    rows = pc.index_in(source_rows(encoded, recipe), batch["index"])
    for column in output_columns(recipe)[-len(set(recipe.keep_columns)) :]:
        values = one_chunk(batch[column.name])
        if column.dtype.startswith("int"):
            refuse(batch, np.flatnonzero(numbers(values.is_null())), f"{column.name}, which is kept, has no value")
        encoded = encoded.append_column(KEPT + column.name, values.cast(stored_type(values.type)).take(rows))
    return encoded


def source_rows(encoded: pa.Table, recipe: Recipe) -> Any:
    if (numbers(encoded[SOURCE_ROW]) < 0).any():
        raise SettingsError(
            f"{type(recipe).__name__}.encode returns another number of rows than it gets, and does not say whose they "
            f'are. Let it return the column {SOURCE_ROW}, with the batch["index"] of each one\'s source.'
        )
    return encoded[SOURCE_ROW]


def _column(name: str, feature: Any) -> Column:
    if isinstance(feature, datasets.Value) and feature.dtype in _NUMBERS:
        return Column(name, feature.dtype)
    if isinstance(feature, datasets.ClassLabel):
        return Column(name, "int64")
    return Column(name, "kept", feature=json.dumps(datasets.Features({name: feature}).to_dict()[name]))
