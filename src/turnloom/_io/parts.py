"""A file as runs of whole records, which can be parsed side by side, also on machines that cannot reach the file."""

import contextlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from turnloom._io.files import File
from turnloom._io.text import RECORD_LIMIT, open_text

PART_BYTES = 4 << 20


@dataclass(frozen=True)
class Part(File):
    content: bytes = field(default=b"", repr=False)

    @contextlib.contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        yield io.BufferedReader(io.BytesIO(self.content))


def is_plain_utf8(file: File, encoding: str) -> bool:
    """So that a byte of 10 ends a line, and nothing else does."""
    with open_text(file, encoding) as (text, newline):
        return text.encoding in ("utf-8", "utf-8-sig") and newline == "\n"


def parts_of(file: File, seam: re.Pattern[bytes]) -> Iterator[Part]:
    """A part ends with the first `seam` past its size. Where none comes, the parser finds a record too large."""
    lines, held = 0, b""
    with file.open() as stream:
        while content := held + stream.read(max(PART_BYTES - len(held), 0)):
            while not (found := seam.search(content, PART_BYTES)) and len(content) < PART_BYTES + 2 * RECORD_LIMIT:
                if not (more := stream.read(max(len(content) - PART_BYTES, 1 << 14))):
                    break
                content += more
            end = found.end() if found else len(content)
            content, held = content[:end], content[end:]
            yield Part("", file.name, file.path, content=content, lines_before=lines)
            lines += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))  # bytes.count is slower
