"""Which rows hold what looks private. It is found as `--redact` finds it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._checking.findings import PLACE, PRIVATE
from turnloom._core.json_columns import stored_schema
from turnloom._core.ragged import Array, is_list, is_text, numbers, one_chunk
from turnloom.processing.messages.redact import finder, may_hold


def rows_with_private_text(batch: pa.Table, regions: Sequence[str]) -> dict[str, Array]:
    """By kind. Every column of text counts, such as personas and the arguments of tool calls."""
    batch = batch.cast(stored_schema(batch.schema))  # Arrow cannot filter JSON
    columns = (one_chunk(batch[name]) for name in batch.column_names if _may_hold_text(batch, name))
    leaves = [leaf for column in columns for leaf in _texts_in(column, np.arange(len(batch)))]
    coded = pa.concat_arrays([texts for texts, _ in leaves] or [pa.array([], pa.large_string())]).dictionary_encode()
    rows, found = np.concatenate([rows for _, rows in leaves] or [np.zeros(0, np.int64)]), {}
    for kind in PRIVATE:
        holds = may_hold(coded.dictionary, [kind]).copy()
        suspects = coded.dictionary.filter(holds).to_pylist()
        holds[holds] = [any(finder(kind, regions)(text)) for text in suspects]
        found[kind] = np.unique(rows[holds[numbers(coded.indices)]])
    return found


def _may_hold_text(batch: pa.Table, name: str) -> bool:
    """Ids are not searched, nor are the names of files: their numbers would pass for phones'."""
    if name == "source" and is_text(batch[name].type):
        return not pc.all(pc.match_substring_regex(batch[name], PLACE)).as_py()
    return name not in ("id", "source")


def _texts_in(values: pa.Array, rows: Array) -> Iterator[tuple[pa.Array, Array]]:
    """The texts at any depth of a column, and the row of each."""
    values, rows = values.drop_null(), rows[numbers(values.is_valid())]
    if is_text(values.type):
        yield values.cast(pa.large_string()), rows
    elif is_list(values.type):
        yield from _texts_in(values.flatten(), np.repeat(rows, numbers(pc.list_value_length(values))))
    elif pa.types.is_struct(values.type):
        for child in values.flatten():
            yield from _texts_in(child, rows)
