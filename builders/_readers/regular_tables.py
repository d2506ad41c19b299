"""A delimited table as Arrow reads it, where that surely gives the cells that `table_rows` does."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from turnloom._core.arrow import SPACES, STRING, flags, matches, text_lengths
from turnloom._core.ragged import Array, numbers, offsets_of
from turnloom._io.files import File
from turnloom._io.parts import is_plain_utf8, parts_of
from turnloom._io.text import RECORD_LIMIT, numbered_lines
from turnloom.builders._readers.arrow_parts import is_readable, with_line_feeds
from turnloom.builders._readers.dialects import Layout, Quoting, cells_of, head_lines, how_saved

_BLOCK_BYTES = 16 << 20


def regular_table(file: File, encoding: str, layout: Layout, quoting: Quoting) -> tuple[pa.Table, Array] | None:
    """Columns of text, and each row's line. None for a title, an empty or short row, loose quoting and the like."""
    if not is_plain_utf8(file, encoding):
        return None
    dialect, is_quoted, _ = how_saved(file, encoding, head_lines(numbered_lines(file, encoding)), layout, quoting)
    header, body = cells_of(dialect.header or "", dialect.delimiter), _body(file)
    if dialect.first_line != 2 or dialect.is_spaced or not body:
        return None
    if is_quoted and not _is_well_quoted(body, dialect.delimiter):
        return None
    names = list(map(str, range(len(header))))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter, quote_char=is_quoted and '"', newlines_in_values=is_quoted
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, STRING)),
        ).combine_chunks()
    except pa.ArrowException:
        return None
    heights, lines = np.ones(len(table), np.int64), body.count(b"\n")
    if lines != len(table):
        heights += sum(numbers(pc.count_substring(column, "\n")) for column in table.columns)
    is_blank, is_header = np.ones((2, len(table)), bool)
    for name, column in zip(header, table.columns, strict=True):
        is_header &= flags(pc.equal(column, name))
        if is_blank.any():
            is_blank &= text_lengths(pc.utf8_trim(column, SPACES)) == 0
    is_large = sum(map(text_lengths, table.columns)) > RECORD_LIMIT
    if heights.sum() != lines or (is_blank | is_header | is_large).any():
        return None
    return table.rename_columns(header), offsets_of(heights)[:-1] + 2


def _body(file: File) -> bytes | None:
    """The lines after the first, each ending in a line feed alone."""
    parts = []
    for part in parts_of(file, re.compile(rb"\n")):
        if not is_readable(part.content):
            return None
        parts.append(part.content)
    body = with_line_feeds(b"".join(parts).partition(b"\n")[2]) or b""
    has_marks = b"\x1a" in body or (not body.isascii() and "\ufeff".encode() in body)
    return None if has_marks else body


def _is_well_quoted(body: bytes, delimiter: str) -> bool:
    """Arrow reads on after a quotation mark that is out of place, where Python's reader names the line."""
    mark = f"\\x{ord(delimiter):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"\\n{mark}][^\\n{mark}]*)?'
    whole = pa.Array.from_buffers(
        pa.large_binary(), 1, [None, pa.py_buffer(np.array([0, len(body)])), pa.py_buffer(body)]
    )
    return b'"' not in body or bool(matches(whole, f"^(?:{cell}[\\n{mark}])*$")[0])
