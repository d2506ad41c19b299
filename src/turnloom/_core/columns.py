"""What a recipe declares about each output column. The features, the manifest and every writer follow from it."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.json_columns import stored_type
from turnloom._core.ragged import Array, Ragged, is_list, nest, numbers, one_chunk, run_starts, spans
from turnloom._core.roles import json_text
from turnloom.errors import SettingsError

# A column of fixed shape is an array with rows first. A ragged one holds its innermost lists. Text stays in Arrow.
Values: TypeAlias = Array | Ragged | pa.Array
Batch: TypeAlias = dict[str, Any]

_TEXT = {
    "string": datasets.Value("string"),
    "messages": datasets.List({"role": datasets.Value("string"), "content": datasets.Value("string")}),
    "objects": datasets.List(datasets.Json()),
}


@dataclass(frozen=True)
class Column:
    """One output column.

    Args:
        name: Its key in what `assemble` returns.
        dtype: "string", "messages" and "objects" (a list of JSON texts) are text,
            which exists in Arrow and Parquet only.
        shape: That of one row. A name as the last dimension makes the column ragged. Where rows must be padded, all
            columns with that name get one width.
        pad: The value that fills a ragged row.
        raw: Store it in TFRecord as its little-endian bytes.
        pad_left: Fill a ragged row before its values, and not after them.
        mask: The column whose trailing zeros mark this one's padding, which may be itself. A stream cuts
            the columns of one mask to one width, and groups rows by it.
        is_tensor: With False, it exists in Arrow and Parquet only, as text does.
        feature: With the dtype "kept", the JSON of a source column's feature. It too is no tensor.

    Example:
        Column("candidates", "int32", (5, "tokens"), pad=0)  # five lists of any length
    """

    name: str
    dtype: Literal["int8", "int16", "int32", "int64", "float32", "string", "messages", "objects", "kept"] = "int32"
    shape: tuple[int | str, ...] = ()
    pad: int = 0
    raw: bool = False
    pad_left: bool = False
    mask: str | None = None
    is_tensor: bool = True
    feature: str | None = None

    @property
    def is_text(self) -> bool:
        """Whether it stays in Arrow, as text does, and so is no tensor."""
        return self.dtype in _TEXT or self.feature is not None

    @property
    def width_name(self) -> str | None:
        """The name of its ragged dimension, if it has one."""
        return self.shape[-1] if self.shape and isinstance(self.shape[-1], str) else None


def fixed_dimensions(column: Column) -> tuple[int, ...]:
    return tuple(size for size in column.shape if isinstance(size, int))


def padded_shape(column: Column, widths: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(widths[size] if isinstance(size, str) else size for size in column.shape)


def tensor_columns(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.is_tensor and not column.is_text]


def batch_columns(columns: Sequence[Column]) -> list[Column]:
    """Those of a stream's batches: the tensors, unless the rows are text."""
    return list(columns) if are_text(columns) else tensor_columns(columns)


def are_text(columns: Sequence[Column]) -> bool:
    """A single number, such as a kept id or a mixture's source, is no model's input."""
    return columns[0].dtype in _TEXT and not any(column.shape for column in tensor_columns(columns))


def check_are_tensors(columns: Sequence[Column], remedy: str) -> None:
    for column in columns:
        if column.feature:
            raise SettingsError(
                f"The kept column {column.name} holds no integers or float32, which a tensor needs. {remedy}"
            )


def features_of(columns: Sequence[Column]) -> datasets.Features:
    features = {}
    for column in columns:
        kept = column.feature and datasets.Features.from_dict({"": json.loads(column.feature)})[""]
        feature = kept or _TEXT.get(column.dtype) or datasets.Value(column.dtype)
        for size in reversed(column.shape):
            feature = datasets.List(feature, length=size if isinstance(size, int) else -1)
        features[column.name] = feature
    return datasets.Features(features)


def conform(column: Column, values: Values, rows: int) -> Values:
    """Check a batch of one column against its declaration, and bring it to the declared type."""
    if isinstance(values, list | tuple):
        values = _from_lists(column, values)
    if column.is_text:
        return _counted(column, one_chunk(values), rows)
    if column.width_name:
        ragged = values if isinstance(values, Ragged) else Ragged.from_arrow(values)
        _counted(column, ragged, rows * math.prod(fixed_dimensions(column)))
        return Ragged(_cast(column, ragged.values), ragged.offsets)
    shape = (rows, *fixed_dimensions(column))
    if isinstance(values, pa.Array | pa.ChunkedArray):
        flat = Ragged.from_arrow(values).values if is_list(values.type) else numbers(values)
        values = _counted(column, flat, math.prod(shape)).reshape(shape)
    array = np.asarray(values)
    if array.shape != shape:
        raise ValueError(f"The column {column.name} has the shape {array.shape}, but its recipe declares {shape}.")
    return _cast(column, array)


def _from_lists(column: Column, values: Sequence[Any]) -> Values:
    if column.dtype == "objects":
        return pa.array(
            [[own if isinstance(own, str) else json_text(own) for own in row] for row in values], pa.list_(pa.string())
        )
    if column.is_text:
        return pa.array(values, features_of([column]).arrow_schema.field(0).type)
    if not column.width_name:
        return np.asarray(values)
    for _ in fixed_dimensions(column):
        values = [inner for outer in values for inner in outer]
    flat = np.array([value for own in values for value in own])
    return Ragged.from_lengths(flat, np.array(list(map(len, values)), np.int64))


def _counted(column: Column, values: Any, size: int) -> Any:
    if len(values) != size:
        raise ValueError(f"The column {column.name} has {len(values)} entries, but its declared shape needs {size}.")
    return values


def _cast(column: Column, values: Array) -> Array:
    cast = np.ascontiguousarray(values, column.dtype)
    if cast.dtype.kind == "i" and not np.can_cast(values.dtype, cast.dtype) and not np.array_equal(cast, values):
        raise ValueError(f"The column {column.name} has values that its declared type {column.dtype} cannot hold.")
    return cast


def to_table(columns: Sequence[Column], batch: Batch, schema: pa.Schema) -> pa.Table:
    arrays, rows = [], batch_rows(columns, batch)
    for column, field in zip(columns, schema, strict=True):
        values, sizes = batch[column.name], fixed_dimensions(column)
        if isinstance(values, Ragged):
            array = nest(pa.array(values.values), values.offsets)
        else:
            array = values if column.is_text else pa.array(values.reshape(-1))
        for depth, size in reversed(list(enumerate(sizes))):
            # The length is given, since it does not follow from that of the items where the size is 0.
            length = rows * math.prod(sizes[:depth])
            array = pa.Array.from_buffers(pa.list_(array.type, size), length, [None], children=[array])
        arrays.append(array if array.type == field.type else array.cast(stored_type(field.type)).cast(field.type))
    return pa.Table.from_arrays(arrays, schema=schema)


def from_table(columns: Sequence[Column], table: pa.Table) -> Batch:
    return {column.name: conform(column, table[column.name], len(table)) for column in columns}


def batch_rows(columns: Sequence[Column], batch: Batch) -> int:
    first = columns[0]
    return len(batch[first.name]) // (math.prod(fixed_dimensions(first)) if first.width_name else 1)


def stacked(columns: Sequence[Column], batches: Sequence[Batch]) -> Batch:
    """The rows of one batch after those of the other."""
    if len(batches) == 1:
        return batches[0]
    joined = {}
    for column in columns:
        join: Any = pa.concat_arrays if column.is_text else Ragged.stack if column.width_name else np.concatenate
        joined[column.name] = join([batch[column.name] for batch in batches])
    return joined


def taken(columns: Sequence[Column], batch: Batch, rows: Array | slice) -> Batch:
    """A slice, which must have both its ends, copies no column of fixed shape."""
    indices = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    chosen = {}
    for column in columns:
        values = batch[column.name]
        if column.width_name:
            lists = math.prod(fixed_dimensions(column))
            chosen[column.name] = values.take(spans(indices * lists, np.full(len(indices), lists)))
        elif column.is_text:
            chosen[column.name] = values.take(indices)
        else:
            chosen[column.name] = values[rows] if isinstance(rows, slice) else values.take(rows, axis=0)
    return chosen


def gathered(columns: Sequence[Column], owners: Array, part: Callable[[int, Array], Batch]) -> Batch:
    """Rows from several places, in the order of `owners`. `part` gives an owner's rows, by their indices among all."""
    by_owner = np.argsort(owners, kind="stable")
    runs = np.split(by_owner, run_starts(owners[by_owner])[1:])
    parts = [part(int(owners[indices[0]]), indices) for indices in runs]
    return parts[0] if len(parts) == 1 else taken(columns, stacked(columns, parts), np.argsort(by_owner))


def longest(columns: Sequence[Column], batch: Batch) -> dict[str, int]:
    """The width that each ragged dimension needs in this batch."""
    widths: dict[str, int] = {}
    for column in columns:
        if name := column.width_name:
            widths[name] = max(widths.get(name, 0), int(batch[column.name].lengths.max(initial=0)))
    return widths


def padded(columns: Sequence[Column], batch: Batch, widths: Mapping[str, int]) -> dict[str, Array]:
    """The tensor columns as full arrays."""
    arrays = {}
    for column in tensor_columns(columns):
        values = batch[column.name]
        if isinstance(values, Ragged):
            shape = padded_shape(column, widths)
            values = values.pad(shape[-1], column.pad, left=column.pad_left).reshape(
                len(values) // math.prod(shape[:-1]), *shape
            )
        arrays[column.name] = values
    return arrays


def model_dtype(column: Column) -> str:
    """torch's losses and indexing want 64-bit integers."""
    return "float32" if column.dtype == "float32" else "int64"
