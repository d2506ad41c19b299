"""What the readers of plain parts share. They make no Python object for a row, and give None in any doubt."""

import codecs
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from turnloom._core.ragged import Array
from turnloom._io.parts import Part
from turnloom._io.text import RECORD_LIMIT


def is_readable(content: bytes) -> bool:
    """Whether it is UTF-8, and too short to hold a record over the limit."""
    try:
        content.isascii() or content.decode()
    except UnicodeDecodeError:
        return False
    return len(content) <= RECORD_LIMIT


def plain_lines(part: Part) -> bytes | None:
    content = with_line_feeds(part.content.removeprefix(codecs.BOM_UTF8))
    return content if content and is_readable(content) else None


def with_line_feeds(content: bytes) -> bytes | None:
    """Its lines, each ending in a line feed alone."""
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    if not content.endswith(b"\n") or content.endswith(b"\n\n"):
        content = content.rstrip(b"\n") + b"\n"
    return None if b"\r" in content else content


def json_table(records: bytes, schema: pa.Schema, others: Literal["ignore", "error"]) -> pa.Table | None:
    """A row for each JSON object, in one chunk. `others` is for the fields that the schema does not have."""
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(records),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(records) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior=others),
        ).combine_chunks()
        table.validate(full=True)  # an escape can spell half of a surrogate pair
    except pa.ArrowException:
        return None
    return table


def sources(part: Part, lines: Array) -> pa.Array:
    """For the rows that start on these lines of the part, counted from 0."""
    in_file = pa.array(lines + part.lines_before + 1).cast(pa.string())
    return pc.binary_join_element_wise(f"{part.name}, line ", in_file, "")


def with_origin(part: Part, columns: Mapping[str, Any]) -> pa.Table:
    """For rows that are one line each. Their ids are filled in when the parts are joined."""
    rows = len(columns["utterances"])
    return pa.table({"id": pa.nulls(rows, pa.string()), "source": sources(part, np.arange(rows)), **columns})


def json_lines(lines: bytes, schema: pa.Schema, others: Literal["ignore", "error"] = "ignore") -> pa.Table | None:
    """Of `plain_lines`, if each is one JSON object."""
    if (records := json_table(lines, schema, others)) is None:
        return None
    data = np.frombuffer(lines, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    is_one_a_line = len(records) == len(ends) and (data[ends - 1] == ord("}")).all()
    return records if is_one_a_line and (data[ends[:-1] + 1] == ord("{")).all() else None
