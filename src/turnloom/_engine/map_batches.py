"""Batches as `datasets` hands them to a mapped function or a transform, to Arrow and back."""

from collections.abc import Collection, Mapping
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import xxhash

from turnloom._core.json_columns import decoded, stored_schema
from turnloom._core.ragged import Array
from turnloom._core.roles import json_text, parsed
from turnloom.errors import SettingsError

_JSON_LISTS = ("messages", "tools")  # whose items differ in their keys, so that no Arrow struct holds them all


def as_table(batch: Any, names: Collection[str], features: datasets.Features | None = None) -> pa.Table:
    """Those of these columns that the batch has."""
    if isinstance(batch, datasets.formatting.formatting.LazyRow):
        raise _not_batched()
    if (table := _own_table(batch)) is not None:
        return table.select([name for name in table.column_names if name in names]).combine_chunks()
    if not isinstance(batch, Mapping):  # a frame of pandas or Polars
        return as_table(pa.table(batch), names)
    if not all(map(_is_column, batch.values())) or len({len(values) for values in batch.values()}) > 1:
        raise _not_batched()
    columns = {name: _plain(batch[name]) for name in batch if name in names}
    if any(isinstance(turns, str) for turns in columns.get("utterances", ())):
        raise _not_batched()
    known = dict(
        features or {name: datasets.List(datasets.Json()) for name in _JSON_LISTS if _has_objects(columns, name)}
    )
    return pa.table({name: _array(values, known.get(name)) for name, values in columns.items()})


def like(batch: Any, table: pa.Table) -> Any:
    """`Dataset.map` takes a table, which keeps its types. Streams and transforms need a dict of lists."""
    if _own_table(batch) is not None or not isinstance(batch, Mapping):
        return table
    return _lists(table)


def row_hashes(table: pa.Table) -> Array:
    """Of each row's content, whichever way its JSON is spelled. They are below 2**62."""
    rows = zip(*_lists(table.select(sorted(table.column_names))).values(), strict=True)
    return np.array([xxhash.xxh3_64_intdigest(ascii(_canonical(row)).encode()) >> 2 for row in rows], np.int64)


def _own_table(batch: Any) -> pa.Table | None:
    """A lazy batch is a view of one, unless the caller has read or changed its columns."""
    if isinstance(batch, datasets.formatting.formatting.LazyBatch):
        return batch.pa_table if set(batch.keys_to_format) == set(batch) == set(batch.pa_table.column_names) else None
    return batch if isinstance(batch, pa.Table) else None


def _lists(table: pa.Table) -> dict[str, list[Any]]:
    has_json = {
        own.name for own, stored in zip(table.schema, stored_schema(table.schema), strict=True) if own != stored
    }
    return {
        name: [decoded(value, table[name].type) for value in values] if name in has_json else values
        for name, values in table.to_pydict().items()
    }


def _canonical(value: Any) -> Any:
    """`datasets` decodes JSON's floats imprecisely, and leaves it as text where it has a huge integer."""
    value = parsed(value)
    if isinstance(value, list | tuple):
        return list(map(_canonical, value))
    if isinstance(value, dict):
        return {key: _canonical(own) for key, own in value.items()}
    return f"{value:.6g}" if isinstance(value, float) else value


def _is_column(values: Any) -> bool:
    return isinstance(values, list | tuple) or bool(getattr(values, "ndim", 0))


def _plain(values: Any) -> Any:
    """Formats give NumPy arrays and tensors, at any depth."""
    values = values.tolist() if hasattr(values, "tolist") else values
    return list(map(_plain, values)) if isinstance(values, list | tuple) else values


def _has_objects(columns: Mapping[str, Any], name: str) -> bool:
    return name in columns and all(own is None or isinstance(own, list) for own in columns[name])


def _array(values: list[Any], feature: Any) -> pa.Array:
    if feature is None:
        return pa.array(values)
    if feature == datasets.List(datasets.Json()):
        values = [row and [own if isinstance(own, str) else json_text(own) for own in row] for row in values]
    else:
        values = datasets.Features({"": feature}).encode_column(values, "")
    schema = datasets.Features({"": feature}).arrow_schema
    return pa.array(values, stored_schema(schema).field(0).type).cast(schema.field(0).type)


def _not_batched() -> SettingsError:
    return SettingsError("A recipe is a function of a batch, and this is one row. Pass batched=True to map.")
