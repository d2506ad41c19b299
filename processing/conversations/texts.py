"""Changing the texts of any table, at any depth of its columns."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import with_columns
from turnloom._core.ragged import is_list, is_text, numbers, offsets_of, one_chunk

# These hold ids and names, which other rows refer to, and nothing that anybody said.
_NOT_SAID = {"id", "source", "chat", "parent", "speaker", "topic", "addressee", "names", "mentions", "kind", "role"}


def with_texts(rows: pa.Table, change: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """`change` gets flat arrays of text or of JSON."""
    names = [name for name in rows.column_names if name not in _NOT_SAID]
    return with_columns(rows, **{name: _changed(one_chunk(rows[name]), change) for name in names})


def _changed(values: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    kind = values.type
    if is_text(kind) or isinstance(kind, pa.JsonType):
        return change(values)
    if pa.types.is_struct(kind) and kind.num_fields:
        children = [_changed(child, change) for child in values.flatten()]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=values.is_null())
    if is_list(kind) and not pa.types.is_fixed_size_list(kind):
        offsets = offsets_of(numbers(pc.list_value_length(values).fill_null(0)))
        return type(values).from_arrays(offsets, _changed(values.flatten(), change), kind, mask=values.is_null())
    return values
