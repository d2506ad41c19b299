"""The records of a table, whether it is text, JSON or Parquet."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import STRING
from turnloom._core.options import flag
from turnloom._core.ragged import Array, is_text
from turnloom.builders._readers.columnar import columnar_batches, is_columnar
from turnloom.builders._readers.dialects import HeaderError, Layout
from turnloom.builders._readers.json_records import Search
from turnloom.builders._readers.message_columns import USUAL, names_messages
from turnloom.builders._readers.reader import Reader, holds_objects, objects_of, rows_of, unit_of
from turnloom.builders._readers.regular_tables import regular_table
from turnloom.builders._readers.values import plain_name, shown
from turnloom.builders.messages.choosing import NEEDED, MessagesConfig, given_columns, spellings_of
from turnloom.errors import InputError, RecordError

_TREE_PARTS = ("id", "reply", "conversation")
_EXTRAS = ("score", "rank", "deleted", "turn")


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
    reader.unit = unit_of(reader)
    return _object_records(reader) if holds_objects(reader) else _text_records(reader, config)


def columns_of(reader: Reader, config: MessagesConfig) -> tuple[pa.Table, Array] | None:
    """The same records as an Arrow table, with their numbers, where the file is Parquet or regular delimited text."""
    if config.columns or reader.file.is_workbook:
        return None
    if is_columnar(reader.file):
        tables = [pa.Table.from_batches([batch]) for batch in columnar_batches(reader.file)]
        table = pa.concat_tables(map(_spelled_out, tables), promote_options="permissive") if tables else pa.table({})
        return (table, np.arange(len(table)) + 1) if {"replies", "prompt"}.isdisjoint(table.column_names) else None
    return (
        None if holds_objects(reader) else regular_table(reader.file, reader.encoding, _layout(config), config.quoting)
    )


def _spelled_out(table: pa.Table) -> pa.Table:
    """Texts may be in a dictionary in only some row groups. Nested columns are left to the reader of records."""
    columns = []
    for column in table.columns:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        unread = pa.nulls(len(table), pa.list_(pa.null()))  # on which `column_cells` gives up, if it needs the column
        columns.append(unread if pa.types.is_nested(kind) else column.cast(STRING if is_text(kind) else kind))
    return pa.table(columns, table.column_names)


def _layout(config: MessagesConfig) -> Layout:
    spellings = spellings_of(config)
    required = {role: names for role, names in spellings.items() if role in (*NEEDED, *given_columns(config))}
    # A line that ends before its score is as good as any.
    return Layout(required, {role: names for role, names in spellings.items() if role not in (*required, *_EXTRAS)})


def _object_records(reader: Reader) -> Iterator[tuple[int, Record | RecordError]]:
    lists, last = 0, None
    search = Search(["messages", "data"], _is_message)
    for line, record in objects_of(reader, search):
        enclosing = reader.enclosing
        lists, last = lists + (enclosing is not last and enclosing.key != "data"), enclosing
        if not isinstance(record, dict):
            problem = f"expected an object with speaker and text, found {shown(record)}"
            yield line, record if isinstance(record, RecordError) else RecordError("wrong type", problem)
        elif "replies" in record or "prompt" in record:
            yield from ((line, Record(tuple(own), list(own.values()), lists)) for own in _tree(record, str(line)))
        else:
            yield line, Record(tuple(record), list(record.values()), lists)


def _tree(record: dict[str, Any], place: str, parent: Any = None) -> Iterator[dict[str, Any]]:
    """A message, and then the replies that are nested in it. OpenAssistant has the first under `prompt`."""
    if _is_message(record.get("prompt")) and not _is_message(record):
        record = {key: record[key] for key in ("message_tree_id",) if key in record} | record["prompt"]
    replies = record.get("replies")
    if replies and not (isinstance(replies, list) and all(map(_is_message, replies))):  # such as their number
        yield record
        return
    names = {plain_name(key): key for key in record}
    id, link, chat = (next((names[own] for own in USUAL[part] if own in names), None) for part in _TREE_PARTS)
    own = {key: value for key, value in record.items() if key != "replies"} | ({} if id else {"id": place})
    yield own if parent is None else own | {link or "parent_id": parent}
    for number, reply in enumerate(replies or ()):
        yield from _tree(({chat: own[chat]} if chat else {}) | reply, f"{place}-{number}", own[id or "id"])


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and names_messages(set(map(plain_name, value)))


def _text_records(reader: Reader, config: MessagesConfig) -> Iterator[tuple[int, Record | RecordError]]:
    layout = _layout(config)
    try:
        for line, row in rows_of(reader, layout, config.quoting):
            yield line, row if isinstance(row, RecordError) else Record(row.header, row.cells)
    except HeaderError as error:
        flags = ", ".join(flag(f"{role}_column") for role in dict.fromkeys(["id", *layout.required]))
        raise InputError(f"{error} Columns with other names are given with {flags}.") from None
