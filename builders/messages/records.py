"""The records of a table, whether it is text, JSON or Parquet."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import STRING
from turnloom._core.options import flag
from turnloom._core.ragged import Array, is_text
from turnloom._io.text import open_text
from turnloom.builders._readers.columnar import columnar_batches, columnar_rows, is_columnar
from turnloom.builders._readers.json_records import json_records
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.regular_tables import regular_table
from turnloom.builders._readers.tables import HeaderError, Layout, table_rows
from turnloom.builders._readers.values import shown
from turnloom.builders.messages.choosing import NEEDED, MessagesConfig, given_columns, spellings_of
from turnloom.errors import InputError, RecordError

_JSON = re.compile(r"\s*(\{|\[\s*[{\[\]])")


class Record(NamedTuple):
    keys: tuple[str, ...]
    values: Sequence[Any]
    list_number: int = 0  # a JSON file can have a list of messages for each chat

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(self.keys, self.values, strict=False))

    def value(self, at: int) -> Any:
        """A line may end before its last cells."""
        return self.values[at] if at < len(self.values) else None


def records_of(reader: Reader, config: MessagesConfig) -> Iterator[tuple[int, Record | RecordError]]:
    """With their numbers, whose unit the reader is told."""
    if is_columnar(reader.file):
        reader.unit = "row"
        return enumerate((Record(tuple(row), list(row.values())) for row in columnar_rows(reader.file)), 1)
    return _json_records(reader) if _is_json(reader) else _text_records(reader, config)


def columns_of(reader: Reader, config: MessagesConfig) -> tuple[pa.Table, Array] | None:
    """The same records as an Arrow table, with their numbers, where the file is Parquet or regular delimited text."""
    if is_columnar(reader.file):
        tables = [pa.Table.from_batches([batch]) for batch in columnar_batches(reader.file)]
        table = pa.concat_tables(map(_spelled_out, tables)) if tables else pa.table({})
        return table, np.arange(len(table)) + 1
    return None if _is_json(reader) else regular_table(reader.file, reader.encoding, _layout(config), config.quoting)


def _spelled_out(table: pa.Table) -> pa.Table:
    """Texts may be in a dictionary in only some row groups. Nested columns are left to the reader of records."""
    columns = []
    for column in table.columns:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        unread = pa.nulls(len(table), pa.list_(pa.null()))  # on which `column_cells` gives up, if it needs the column
        columns.append(unread if pa.types.is_nested(kind) else column.cast(STRING if is_text(kind) else kind))
    return pa.table(columns, table.column_names)


def _is_json(reader: Reader) -> bool:
    with open_text(reader.file, reader.encoding) as (text, _):
        return bool(_JSON.match(text.read(1 << 12)))


def _layout(config: MessagesConfig) -> Layout:
    spellings = spellings_of(config)
    required = {role: names for role, names in spellings.items() if role in (*NEEDED, *given_columns(config))}
    # A line that ends before its score is as good as any.
    return Layout(required, {role: names for role, names in spellings.items() if role not in (*required, "score")})


def _json_records(reader: Reader) -> Iterator[tuple[int, Record | RecordError]]:
    lists, last = 0, None
    for line, record, enclosing in json_records(reader.file, reader.encoding, ["messages", "data"]):
        lists, last = lists + (enclosing is not last and enclosing.key != "data"), enclosing
        if isinstance(record, dict):
            record = Record(tuple(record), list(record.values()), lists)
        elif not isinstance(record, RecordError):
            record = RecordError("wrong type", f"expected an object with speaker and text, found {shown(record)}")
        yield line, record


def _text_records(reader: Reader, config: MessagesConfig) -> Iterator[tuple[int, Record | RecordError]]:
    layout = _layout(config)
    try:
        for line, row in table_rows(reader.file, reader.encoding, layout, config.quoting):
            yield line, row if isinstance(row, RecordError) else Record(row.header, row.cells)
    except HeaderError as error:
        flags = ", ".join(flag(f"{role}_column") for role in dict.fromkeys(["id", *layout.required]))
        raise InputError(f"{error} Columns with other names are given with {flags}.") from None
