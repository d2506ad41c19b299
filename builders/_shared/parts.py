"""Reading a file in parts, on threads or on a cluster. The rows, counts and errors are those of one pass."""

import codecs
import functools
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.threads import map_ahead
from turnloom._io.files import File
from turnloom._io.parts import Part, parts_of
from turnloom._io.reports import Tally
from turnloom._io.text import RECORD_LIMIT, open_text
from turnloom.builders._shared.reader import FileGroup
from turnloom.errors import InputError

Seam: TypeAlias = re.Pattern[bytes]

LINE_SEAM = re.compile(rb"\n")
JSON_SEAM = re.compile(rb"\}\r?\n(?=\{)")  # inside a JSON value, a comma would stand between the two

_FIRST_LINE_BYTES = 1 << 20


class Workers(NamedTuple):
    """Arrow and NumPy release the GIL, so threads will do unless there is an executor."""

    threads: int = 1
    executor: Executor | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Workers, ()  # a worker has none of its own


class _Read(NamedTuple):
    tables: list[pa.Table]
    tally: Tally
    error: InputError | None


def is_plain_utf8(file: File, encoding: str) -> bool:
    """So that a byte of 10 ends a line, and nothing else does."""
    with open_text(file, encoding) as (text, newline):
        return text.encoding in ("utf-8", "utf-8-sig") and newline == "\n"


def json_seam(file: File, encoding: str) -> Seam | None:
    """For JSON lines, which are known by their first."""
    if not is_plain_utf8(file, encoding):
        return None
    with file.open() as stream:
        first = stream.readline(_FIRST_LINE_BYTES)
    try:
        return JSON_SEAM if isinstance(json.loads(first), dict) else None
    except (ValueError, RecursionError):
        return None


def plain_lines(part: Part) -> bytes | None:
    """Its lines, each ending in a line feed alone. None if only the reader of records can tell what they are."""
    content = part.content.removeprefix(codecs.BOM_UTF8)
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    if not content.endswith(b"\n") or content.endswith(b"\n\n"):
        content = content.rstrip(b"\n") + b"\n"
    try:
        content.isascii() or content.decode()
    except UnicodeDecodeError:
        return None
    return None if b"\r" in content or len(content) > RECORD_LIMIT else content


def with_origin(part: Part, columns: Mapping[str, Any]) -> pa.Table:
    """For rows that are one line each."""
    numbers = np.arange(len(columns["utterances"]))
    lines = pa.array(numbers + part.lines_before + 1).cast(pa.string())
    sources = pc.binary_join_element_wise(f"{part.name}, line ", lines, "")
    return pa.table({"id": pa.array(numbers).cast(pa.string()), "source": sources, **columns})


def tables_in_parts(
    group: FileGroup, seam: Seam, read: Callable[[FileGroup], list[pa.Table]], workers: Workers
) -> Iterator[tuple[pa.Table, bool]]:
    """Of a group of one file: its tables in order, each with whether it begins a part. Rows are numbered through."""
    [file], tally, rows = group.files, group.tally, 0
    task = functools.partial(_read_part, read, group._replace(files=[], tally=Tally(), memory={}))
    for found in map_ahead(task, parts_of(file, seam), *workers):
        tally.add(found.tally)
        if found.error:
            raise found.error
        for number, table in enumerate(found.tables):
            ids = pa.array(np.arange(rows, rows := rows + len(table))).cast(pa.string())
            yield table.set_column(table.column_names.index("id"), "id", ids), number == 0


def _read_part(read: Callable[[FileGroup], list[pa.Table]], group: FileGroup, part: Part) -> _Read:
    """An error is returned, so that it comes with the number of rows before it, and with no cluster's wrapping."""
    tally = Tally(io.StringIO())
    try:
        return _Read(read(group._replace(files=[part], tally=tally)), tally, None)
    except InputError as error:
        return _Read([], tally, error)
