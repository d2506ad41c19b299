"""How a table was saved: where its header is, and its separator, quoting and padding.

That is read from the header, or from the labels where the format has no header.
"""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from turnloom._io.files import File
from turnloom._io.text import BAD_BYTE, RECORD_LIMIT, numbered_lines, undecodable
from turnloom.builders._readers.renaming import Renamer
from turnloom.builders._readers.values import as_flag, listed, plain_name, shown
from turnloom.errors import InputError, RecordError

Quoting = Literal["auto", "none", "csv"]
Line = tuple[int, str]

_DELIMITERS = "\t,;|"
_REMEDY = "Check the file and --corpus, or give its own names with --columns."
TITLE_LINES = 20
_SAMPLE_CHARACTERS = 1 << 20
_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')
_CELL = re.compile(rf"{_QUOTED.pattern}(?=\t|$)|[^\t]+")  # as a spreadsheet would read it


class HeaderError(InputError):
    """No line at the top of a table names the columns that are needed."""


@dataclass(frozen=True)
class Layout:
    """`required` and `optional` map our name for a column to its header names.

    `bare` lists the columns of a format that is published with no header; one of them is a 0 or 1 `label`.
    `bare_rest` says that any number of cells follow those. Where several sets of columns would do, `accepts`
    judges a header's plain names, and `wanted` says in words what it looks for.
    """

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)
    bare: Sequence[str] = ()
    bare_rest: bool = False
    has_unnamed_cells: bool = False  # so a row may be longer than the header
    accepts: Callable[[Set[str]], bool] = lambda names: True
    wanted: str = ""
    renamer: Renamer = field(default_factory=Renamer)


class Dialect(NamedTuple):
    delimiter: str
    columns: dict[str, int]
    width: int
    first_line: int
    header: str | None

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each separator, as in a table that was typed."""
        return self.header is not None and 0 < self.header.count(self.delimiter) == self.header.count(
            self.delimiter + " "
        )


def is_as_published(file: File, encoding: str, layout: Layout, quoting: Quoting) -> bool:
    """Whether a table with no header is plain tab-separated lines, so that each can be read by itself."""
    head = head_lines(numbered_lines(file, encoding))
    return how_saved(file, encoding, head, layout, quoting) == (bare_dialect("\t", layout), False, False)


def how_saved(
    file: File, encoding: str, head: list[Line], layout: Layout, quoting: Quoting
) -> tuple[Dialect, bool, bool]:
    """The dialect, whether cells are quoted, and whether rows are filled up to one width."""
    dialect = _find_dialect(file, encoding, head, layout)
    head = [line for line in head if line[0] >= dialect.first_line]
    quoted = quoting == "csv" or (quoting == "auto" and _is_quoted(file, dialect, head, layout))
    return (
        dialect,
        quoted,
        layout.bare_rest and _is_padded([line for _, line in head if line.strip()], dialect.delimiter),
    )


def bare_dialect(delimiter: str, layout: Layout) -> Dialect:
    """With no header to tell a title from a faulty row, every line is a row."""
    return Dialect(delimiter, {name: at for at, name in enumerate(layout.bare)}, len(layout.bare), 1, None)


def head_lines(lines: Iterator[Line]) -> list[Line]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line[1]) + 1
        if size > _SAMPLE_CHARACTERS:
            break
    return head


def cells_of(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(max(csv.field_size_limit(), RECORD_LIMIT))
    return next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])


def _find_dialect(file: File, encoding: str, head: list[Line], layout: Layout) -> Dialect:
    lines = [line for line in head if line[1].strip(_DELIMITERS + ' "')][:TITLE_LINES]
    for number, line in lines:
        for delimiter in _DELIMITERS:
            cells = cells_of(line, delimiter)
            if layout.bare and _is_bare_row(line, delimiter, layout):
                return bare_dialect(delimiter, layout)
            columns = match_header(file, number, cells, layout)
            if columns is not None and (len(cells) > 1 or not any(mark in line for mark in _DELIMITERS)):
                return Dialect(delimiter, columns, len(cells), number + 1, line)
    number, line = lines[0] if lines else (1, "")
    if BAD_BYTE in line:
        raise InputError(f"{file.name}, line {number}: {undecodable(encoding)}.")
    wanted, remedy = _wanted(layout), _REMEDY
    if not layout.bare:
        layout.renamer.check_found(file.name)
    else:
        remedy = "Check the file and --corpus."
        wanted = f"tab-separated {', '.join(layout.bare)}{' and turns' * layout.bare_rest}, with a label of 0 or 1"
    raise HeaderError(f"{file.name}, line {number}: expected {wanted}, found {shown(line)}. {remedy}")


def _is_bare_row(line: str, delimiter: str, layout: Layout) -> bool:
    cells = line.split(delimiter) if delimiter == "\t" else cells_of(line, delimiter)
    try:
        as_flag(cells[layout.bare.index("label")].strip('"'))
    except (IndexError, RecordError):
        return False
    return len(cells) >= len(layout.bare) + layout.bare_rest


def match_header(file: File, number: int, cells: list[str], layout: Layout) -> dict[str, int] | None:
    names = [plain_name(cell) for cell in layout.renamer.names(cells)]
    if not layout.accepts(set(names)):
        return None
    columns = {name: at for at, name in enumerate(names)}
    ours = {}
    for column, spellings in {**layout.required, **layout.optional}.items():
        found = next((name for name in map(plain_name, spellings) if name in columns), None)
        if found is not None:
            ours[column] = found
        elif column in layout.required:
            return None
    for name in ours.values():
        if names.count(name) > 1:
            raise InputError(f"{file.name}, line {number}: the header has {name} twice. Remove or rename one.")
    others = {name: at for name, at in columns.items() if name not in layout.optional}
    return others | {column: columns[name] for column, name in ours.items()}


def _is_quoted(file: File, dialect: Dialect, head: list[Line], layout: Layout) -> bool:
    """In the published tab-separated files a quotation mark is text. Has this one been saved again with quoting?"""
    if dialect.delimiter != "\t" or (dialect.header or "").startswith('"'):
        return True
    # Where rows have one width, a quoted tab shows as a long line. Elsewhere it would pass for the end of a turn.
    split = _CELL.findall if layout.bare_rest else re.compile(r"[^\t]+").findall
    cells = [(number, cell) for number, line in head for cell in split(line)]
    marked = [(number, cell) for number, cell in cells if '"' in cell]
    if not marked or not all(_QUOTED.fullmatch(cell) for _, cell in marked):
        return False
    if "label" in dialect.columns and any(re.fullmatch(r'"[01]"', cell) for _, cell in marked):
        return True
    # A spreadsheet quotes a cell for its quotation marks, tabs or commas, or quotes all text.
    all_text = len(marked) > 1 and all('"' in cell or not re.search(r"[^\W\d]", cell) for _, cell in cells)
    commas = len(marked) > 1 and all(("," in cell) == ('"' in cell) for _, cell in cells)
    if all_text or commas or any('""' in cell[1:-1] or "\t" in cell for _, cell in marked):
        number, cell = marked[0]
        raise InputError(
            f"{file.name}, line {number}: {shown(cell)} looks quoted by a spreadsheet, but this format has no quoting. "
            "Pass --quoting csv if it was saved by one, or --quoting none if the quotation marks are text."
        )
    return False


def _is_padded(lines: list[str], delimiter: str) -> bool:
    """A last empty cell is an empty response, unless a spreadsheet filled every row up to one width."""
    if delimiter != "\t":
        return True
    if len(lines) < 2 or any(line.rstrip("\t").count("\t") < 2 for line in lines):
        return False
    one_width = len({line.count("\t") for line in lines}) == 1
    return all(line.endswith("\t") for line in lines) or (one_width and any(line.endswith("\t\t") for line in lines))


def no_header(file: File, layout: Layout, names: list[str]) -> HeaderError:
    layout.renamer.check_found(file.name)
    return HeaderError(f"{file.name}: expected {_wanted(layout)}, found {listed(names) or 'none'}. {_REMEDY}")


def _wanted(layout: Layout) -> str:
    return "a header with " + (layout.wanted or ", ".join(names[0] for names in layout.required.values()))
