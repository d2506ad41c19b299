"""Bytes to text, and text to numbered lines."""

import codecs
import contextlib
import io
import json
import re
from collections.abc import Iterator

from turnloom._io.files import File, refuse_placeholder
from turnloom.errors import InputError, RecordError

RECORD_LIMIT = 64 << 20

# Bytes that do not decode become a lone surrogate, which no decoder gives otherwise.
# Their line can then be named, and the other lines read.
BAD_BYTE = "\udc80"
codecs.register_error("turnloom.mark", lambda error: (BAD_BYTE, getattr(error, "end")))  # noqa: B009

_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # what `detect_encoding` answers to a byte-order mark, and to nothing else
_NOT_DATA = [
    (r"PK\x03\x04", "is a zip archive or a workbook. Unpack it, or save the sheet as CSV"),
    (r"\W{0,4}\x11.{0,4}\x1a.?\x00{8}", "is a workbook in Excel's old format. Save it as .xlsx or CSV"),
    (
        r"SQLite format 3\x00",
        "is an SQLite database, as iMessage's chat.db is. Export its messages as CSV, with speaker, text and time",
    ),
    (r"PAR1[\x00-\x1f]", "is a Parquet file, not text. Pass the corpus's own files, or leave out --corpus"),
    (r"(?s)(.{0,3}\x00){3}", "is binary, or UTF-16 with no byte-order mark. If it is text, pass --encoding utf-16-le"),
]


@contextlib.contextmanager
def open_text(file: File, encoding: str) -> Iterator[tuple[io.TextIOWrapper, str]]:
    """A text stream, and the character that ends its lines. A byte-order mark overrides `encoding`."""
    with file.open() as stream:
        if file.lines_before:  # the file's own start was looked at before it was cut
            yield io.TextIOWrapper(stream, "utf-8", "turnloom.mark", "\n"), "\n"
            return
        start = stream.peek(4)
        encoding = marked if (marked := json.detect_encoding(start)) in _MARKED else encoding
        try:
            head = codecs.getincrementaldecoder(encoding)("ignore").decode(start)
        except UnicodeError as error:
            raise InputError(f"{file.name} is not {encoding} ({error}). Pass its own with --encoding.") from error
        if head.strip() or len(start) < 4096:
            refuse_placeholder(file.name, head.lstrip()[:400].encode("ascii", "replace"))
        for pattern, problem in _NOT_DATA:
            if re.match(pattern, head):
                raise InputError(f"{file.name} {problem}.")
        # Only one character ends lines, so that a stray CR or U+2028 in a message shifts no later line.
        newline = "\r" if head.count("\r") > 2 * head.count("\n") else "\n"
        yield io.TextIOWrapper(stream, encoding, "turnloom.mark", newline), newline


def numbered_lines(file: File, encoding: str, keeps_returns: bool = False) -> Iterator[tuple[int, str]]:
    """Every line, blank ones too, from 1 and without its ending. `keeps_returns` leaves the CR of a CRLF."""
    with open_text(file, encoding) as (text, newline):
        number, ending = file.lines_before, newline if keeps_returns else "\r\n"
        while line := text.readline(RECORD_LIMIT + 1):
            number += 1
            if len(line) > RECORD_LIMIT:
                raise too_large(file, number)
            # Files joined with `cat` have a byte-order mark at each seam, and DOS tools end one with Ctrl-Z.
            yield number, "" if line == "\x1a" else line.rstrip(ending).removeprefix("\ufeff")


def too_large(file: File, number: int, unit: str = "line") -> InputError:
    return InputError(
        f"{file.name}, {unit} {number}: a record is over the limit of 64 MiB. "
        "Check the file's format, or split the record."
    )


def undecodable(encoding: str) -> RecordError:
    return RecordError(
        "undecodable bytes",
        f"some bytes are not {encoding}; name the file's encoding with --encoding, such as cp1252 or gb18030",
    )


def filled_lines(file: File, encoding: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are not blank."""
    return (line for line in numbered_lines(file, encoding) if line[1].strip())
