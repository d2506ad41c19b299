"""The cells of an Excel workbook, as the texts that the same table has when it is saved as CSV."""

import contextlib
import datetime
import functools
import warnings
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

from turnloom._io.files import File, check_growth
from turnloom.errors import InputError

Rows = Iterator[tuple[int, list[str]]]


@contextlib.contextmanager
def sheets_of(file: File) -> Iterator[dict[str, Callable[[], Rows]]]:
    """By the title of each visible sheet, a function for its numbered rows."""
    import openpyxl

    with file.open_copy() as stream:
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist())
        check_growth(file.name, stream.seek(0, 2), unpacked, "save the sheet as CSV")
        book = _guarded(file, lambda: openpyxl.load_workbook(stream, read_only=True, data_only=True))
        visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        yield {sheet.title: functools.partial(_rows, file, sheet) for sheet in visible}


def _rows(file: File, sheet: Any) -> Rows:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs state a size that leaves rows out
    rows = enumerate(sheet.iter_rows(values_only=True), 1)
    while row := _guarded(file, lambda: next(rows, None)):
        yield row[0], [unescape(value) if isinstance(value, str) else _as_text(value) for value in row[1]]


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def _guarded(file: File, read: Callable[[], Any]) -> Any:
    """openpyxl has no error of its own for a damaged part, and warns of styles that it does not know."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return read()
        except Exception as error:
            raise InputError(f"{file.name} is no workbook that can be read ({error}). Save it as CSV.") from error
