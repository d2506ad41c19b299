"""Reading a file that is one JSON list in parts, on threads or on a cluster.

Only a parser knows how deep it is in the list. So the file is cut wherever a record seems to start, and a cut is right
if the part before it is whole records and nothing else. From the first part that is not, the reader of records goes on.
"""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.threads import map_ahead
from turnloom._io.files import File
from turnloom._io.parts import Part, is_plain_utf8, parts_of
from turnloom.builders._base.corpus import Corpus
from turnloom.builders._readers.arrow_parts import is_readable, sources
from turnloom.builders._readers.reader import FileGroup

_HEAD_BYTES = 4096
_SPACE = b" \t\r\n"


class PlainList(NamedTuple):
    """Records that start with `first_key`, in a list that is the whole file or the last field of it, named `inside`.

    `columns` gets some of them with no commas between, and gives None unless they are JSON objects that it can read.
    """

    first_key: str
    inside: str
    columns: Callable[[bytes], dict[str, pa.Array] | None]

    @property
    def start(self) -> bytes:
        return rb'\{\s*"%b"' % self.first_key.encode()


class ListCorpus(Corpus):
    """Its `read` must give one row for each plain record, and count nothing for it."""

    _list: ClassVar[PlainList]

    def _tables_in_parts(self, group: FileGroup) -> Iterator[pa.Table]:
        [file], shape, is_closed = group.files, self._list, False
        if is_plain_utf8(file, self.config.encoding) and (closing := _closing(file, shape)):
            parts = parts_of(file, re.compile(rb"\}\s*,\s*(?=%b)" % shape.start))
            read = functools.partial(_read_part, shape, closing)
            for found in map_ahead(read, parts, self._workers.threads, self._workers.executor):
                if found is None:
                    break
                table, is_closed = found
                yield self._accepted(table, group)
        if not is_closed:
            yield from self._record_tables(group, start=group.tally.rows)


def _closing(file: File, shape: PlainList) -> bytes | None:
    """The brackets that end the list and the file, if nothing but simple fields comes before the first record."""
    with file.open() as stream:
        opening, *records = re.split(shape.start, stream.read(_HEAD_BYTES), maxsplit=1)
    if not records or opening.count(b"[") != 1 or opening.count(b"{") > 1:
        return None
    closing = b"]}" if b"{" in opening else b"]"
    with contextlib.suppress(ValueError):
        empty = json.loads(opening + closing)
        if (empty.get(shape.inside) if isinstance(empty, dict) else empty) == []:
            return closing
    return None


def _read_part(shape: PlainList, closing: bytes, part: Part) -> tuple[pa.Table, bool] | None:
    """Its rows, and whether it closes the list."""
    content = part.content
    starts = [found.start() for found in re.finditer(shape.start, content)]
    if not (starts and is_readable(content)):
        return None
    *pieces, last = (content[start:end].rstrip(_SPACE) for start, end in itertools.pairwise([*starts, len(content)]))
    if is_closed := not last.endswith(b","):
        last, _, after = last.rpartition(b"]")
        if b"]" + after.translate(None, _SPACE) != closing:
            return None
    if not all(piece.endswith(b",") for piece in pieces):
        return None
    columns = shape.columns(b"\n".join([*(piece[:-1] for piece in pieces), last if is_closed else last[:-1]]))
    if columns is None or len(columns["utterances"]) != len(starts):
        return None
    lines = np.searchsorted(np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")), starts)
    return pa.table({"source": sources(part, lines), **columns}), is_closed
