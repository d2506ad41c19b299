"""The rows of a table, as its publisher wrote it or as a spreadsheet saved it again.

A workbook, a Parquet file or a loaded dataset gives the cells that it would have as text.
"""

import csv
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from turnloom._io.files import File
from turnloom._io.parts import Part
from turnloom._io.text import BAD_BYTE, RECORD_LIMIT, numbered_lines, too_large, undecodable
from turnloom.builders._readers.columnar import columnar_rows, is_columnar
from turnloom.builders._readers.dialects import (
    TITLE_LINES,
    Dialect,
    Layout,
    Line,
    Quoting,
    bare_dialect,
    cells_of,
    head_lines,
    how_saved,
    match_header,
    no_header,
)
from turnloom.builders._readers.values import listed
from turnloom.builders._readers.workbooks import sheets_of
from turnloom.errors import InputError, RecordError


class TableRow(NamedTuple):
    cells: list[str]
    columns: Mapping[str, int]  # our names, and the header's other names in plain form
    header: tuple[str, ...] = ()  # as it is written

    def cell(self, name: str) -> str:
        return self.cells[self.columns[name]]


def table_rows(
    file: File, encoding: str, layout: Layout, quoting: Quoting
) -> Iterator[tuple[int, TableRow | RecordError]]:
    if file.is_workbook:
        return _sheet_rows(file, layout)
    if not isinstance(file, Part) and is_columnar(file):
        return _columnar_rows(file, layout)
    return _text_rows(file, encoding, layout, quoting)


def _text_rows(
    file: File, encoding: str, layout: Layout, quoting: Quoting
) -> Iterator[tuple[int, TableRow | RecordError]]:
    lines = numbered_lines(file, encoding)
    if isinstance(file, Part):  # of a file for which `is_as_published` holds
        dialect, quoted, padded = bare_dialect("\t", layout), False, False
    else:
        head = head_lines(lines)
        dialect, quoted, padded = how_saved(file, encoding, head, layout, quoting)
        lines = itertools.chain((line for line in head if line[0] >= dialect.first_line), lines)
    header = cells_of(dialect.header, dialect.delimiter) if dialect.header else None
    yield from _checked(_split(file, lines, dialect, quoted), header, dialect, layout, encoding, padded)


def _sheet_rows(file: File, layout: Layout) -> Iterator[tuple[int, TableRow | RecordError]]:
    """Of the one sheet that has the columns."""
    found, first = dict[str, tuple[list[str], Dialect]](), list[str]()
    with sheets_of(file) as sheets:
        for title, rows in sheets.items():
            for number, cells in itertools.islice((row for row in rows() if any(row[1])), TITLE_LINES):
                first = max(first, list(filter(None, cells)), key=len)
                if (columns := match_header(file, number, cells, layout)) is not None:
                    found[title] = cells, Dialect("", columns, len(cells), number + 1, None)
                    break
        if not found:
            raise no_header(file, layout, first)
        if len(found) > 1:
            remedy = "Save each that you want as a file of its own."
            raise InputError(f"{file.name} has the sheets {listed(found)}. {remedy}")
        [(title, (header, dialect))] = found.items()
        below = (row for row in sheets[title]() if row[0] >= dialect.first_line)
        body = ((at, cells + [""] * (len(header) - len(cells))) for at, cells in below)
        yield from _checked(body, header, dialect, layout, "", True)


def _columnar_rows(file: File, layout: Layout) -> Iterator[tuple[int, TableRow | RecordError]]:
    rows = columnar_rows(file)
    for first in itertools.islice(rows, 1):
        if (columns := match_header(file, 1, list(first), layout)) is None:
            raise no_header(file, layout, list(first))
        rest = itertools.chain([first], rows)
        body = enumerate((["" if value is None else str(value) for value in row.values()] for row in rest), 1)
        yield from _checked(body, list(first), Dialect("", columns, len(first), 1, None), layout, "", True)


def _checked(
    rows: Iterable[tuple[int, list[str] | RecordError]],
    header: list[str] | None,
    dialect: Dialect,
    layout: Layout,
    encoding: str,
    padded: bool,
) -> Iterator[tuple[int, TableRow | RecordError]]:
    names = tuple(layout.renamer.names(header or ()))
    ours = [dialect.columns[name] for name in (*layout.required, *layout.optional) if name in dialect.columns]
    needed = 1 + max(ours, default=0)
    for number, cells in rows:
        if isinstance(cells, RecordError):
            yield number, cells
            continue
        content = "".join(cells)
        if not content or content.isspace() or cells == header:
            continue
        if BAD_BYTE in content:
            yield number, undecodable(encoding)
        elif layout.bare_rest:
            while padded and not cells[-1]:
                cells.pop()
            yield number, TableRow(cells, dialect.columns)
        elif len(cells) < needed:
            yield number, RecordError("short line", f"there are {len(cells)} cells for {dialect.width} columns")
        elif len(cells) > dialect.width and not layout.has_unnamed_cells and "".join(cells[dialect.width :]).strip():
            yield number, RecordError("long line", f"there are {len(cells)} cells for {dialect.width} columns")
        else:
            yield number, TableRow(cells, dialect.columns, names)


def _split(
    file: File, lines: Iterable[Line], dialect: Dialect, quoted: bool
) -> Iterator[tuple[int, list[str] | RecordError]]:
    if not quoted:
        for number, line in lines:
            yield number, line.split(dialect.delimiter)
        return
    held: list[int] = []  # the lines of the record being read
    size = 0

    def feed() -> Iterator[str]:
        nonlocal size
        for number, line in lines:
            held.append(number)
            size += len(line)
            if size > RECORD_LIMIT:
                raise too_large(file, held[0])
            yield line.replace("\r", "\udc81") + "\n"  # csv would take a stray CR for the end of the record

    records = csv.reader(feed(), delimiter=dialect.delimiter, skipinitialspace=dialect.is_spaced, strict=True)
    while True:
        try:
            cells = [cell.replace("\udc81", "\r") for cell in next(records)]
        except StopIteration:
            return
        except csv.Error as error:
            problem = RecordError("broken quoting", f"a quoted cell is not closed properly ({error})")
            if len(held) > 1:  # skipping it would take the lines that it swallowed along
                raise InputError(f"{file.name}, line {held[0]}: {problem}. Fix its quotation marks.") from error
            yield held[0], problem
        else:
            yield held[0], cells
        held.clear()
        size = 0
