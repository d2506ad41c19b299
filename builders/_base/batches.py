"""Rows to Arrow tables, for the cache."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from turnloom._core.json_columns import stored_schema
from turnloom._core.ragged import Array, list_column, spans, unnest
from turnloom.errors import SettingsError

ROWS = 1024
_TURN_COLUMNS = ("speakers", "addressees", "reply_to")
_BYTES = 16 << 20
# Rows that are converted while they are young never reach the garbage collector's slow passes.
_ROWS_AT_ONCE = 64


def tables_of(rows: Iterator[dict[str, Any]], schema: pa.Schema, two_party: bool) -> Iterator[pa.Table]:
    if not two_party:
        stored = stored_schema(schema)
        return _bounded(rows, schema) if stored == schema else (table.cast(schema) for table in _bounded(rows, stored))
    given = pa.schema([field for field in schema if field.name not in _TURN_COLUMNS])
    return (_with_turns(table, schema) for table in _bounded(rows, given))


def completed(table: pa.Table, schema: pa.Schema, two_party: bool) -> pa.Table:
    return _with_turns(table, schema) if two_party else table.select(schema.names)


def _bounded(rows: Iterator[dict[str, Any]], schema: pa.Schema) -> Iterator[pa.Table]:
    """Bounded by bytes as well as rows, so that long dialogues do not fill the memory."""
    row_type, names = pa.struct(schema), set(schema.names)
    pieces, size = [], 0
    while piece := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        for row in piece:
            if row.keys() != names:  # Arrow would drop or blank the difference without a word
                raise SettingsError(
                    f"{row.get('source')}: the builder gave the columns {', '.join(row)}, but declares "
                    f"{', '.join(schema.names)}. Make its `read` and its `columns` agree."
                )
        pieces.append(pa.array(piece, row_type))
        size += pieces[-1].get_total_buffer_size()
        if size >= _BYTES or len(pieces) * _ROWS_AT_ONCE >= ROWS:
            yield _table(pieces)
            pieces, size = [], 0
    if pieces:
        yield _table(pieces)


def alternating(offsets: Array) -> dict[str, pa.Array]:
    """The columns of speakers 1 and 2 in turn, each replying to the turn before."""
    turns = spans(np.zeros(len(offsets) - 1, np.int64), np.diff(offsets))
    values = (1 + turns % 2, np.where(turns > 0, 2 - turns % 2, -1), turns - 1)
    return {name: list_column(own.astype(np.int32), offsets) for name, own in zip(_TURN_COLUMNS, values, strict=True)}


def _with_turns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    for name, column in alternating(unnest(table["utterances"])[1]).items():
        table = table.append_column(name, column)
    return table.select(schema.names)


def _table(pieces: list[pa.Array]) -> pa.Table:
    return pa.Table.from_struct_array(pa.chunked_array(pieces)).combine_chunks()
