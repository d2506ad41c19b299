"""Columns of messages or tools, whose items may differ in their keys and are then stored as JSON."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.columns import Column
from turnloom._core.inputs import refuse
from turnloom._core.json_columns import decoded, stored_type, without_nulls
from turnloom._core.ragged import one_chunk
from turnloom._core.roles import Message, parsed
from turnloom.errors import RecordError
from turnloom.processing.conversations.examples import stored
from turnloom.processing.conversations.replies import plain_messages

_PLAIN = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))


def read_objects(batch: pa.Table, name: str) -> list[Any]:
    """Read the column `name` of a `batch` as Python values. A row that has none, or a missing column, gives None.

    Example:
        roles = [[message["role"] for message in messages or ()] for messages in read_objects(batch, "messages")]
    """
    if name not in batch.column_names or batch[name].null_count == len(batch):
        return [None] * len(batch)
    column, kind = one_chunk(batch[name]), batch[name].type
    if kind == pa.list_(pa.json_()) and not column.flatten().null_count:  # one call for each row is quicker
        texts = pc.binary_join(column.cast(pa.list_(pa.string())), ",").to_pylist()
        parse = functools.cache(json.loads) if name == "tools" else json.loads  # of which many rows have the same
        return [None if text is None else parse(f"[{text}]") for text in texts]
    values = column.to_pylist()
    return without_nulls(values) if stored_type(kind) == kind else [decoded(value, kind) for value in values]


def read_messages(batch: pa.Table, name: str) -> list[list[Message]]:
    """Read the column `name` of a `batch` as messages whose content is text, and refuse those that are none.

    A text alone is a message of the assistant. A row with no list or text has no messages.

    Example:
        prompts = [messages[:-1] for messages in read_messages(batch, "messages")]
    """
    found = []
    for row, given in enumerate(map(parsed, read_objects(batch, name))):
        items = [{"role": "assistant", "content": given}] if isinstance(given, str) else given
        try:
            found.append(plain_messages(map(parsed, items)) if isinstance(items, list) else [])
        except RecordError as error:
            refuse(batch, np.array([row]), f"in {name}, {error}")
    return found


def write_objects(rows: Sequence[Any], column: Column) -> pa.Array:
    """Give the `rows` of a `column` as `encode` returns them: lists of messages or objects, or one kept JSON a row.

    Example:
        write_objects([[{"role": "user", "content": "Tea?"}]], Column("prompt", "messages"))
    """
    if column.dtype == "messages":
        return pa.array([[{"content": ""} | message for message in row] for row in rows], _PLAIN)
    if column.dtype == "objects":
        return pa.array(list(map(stored, rows)), pa.list_(pa.string()))
    return pa.array(stored(rows), pa.string())
