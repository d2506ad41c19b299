"""Reading files of one record a line in parts, on threads or on a cluster, with the rows and errors of one pass."""

import functools
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, NamedTuple, TypeAlias, cast

import numpy as np
import pyarrow as pa

from turnloom._cache.reports import Tally
from turnloom._core.ragged import Array
from turnloom._core.threads import Workers, map_ahead
from turnloom._io.files import File
from turnloom._io.parts import Part, is_plain_utf8, parts_of
from turnloom.builders._base.corpus import Corpus
from turnloom.builders._base.signatures import head_of
from turnloom.builders._readers.reader import FileGroup, unit_of
from turnloom.errors import InputError

Seam: TypeAlias = re.Pattern[bytes]

LINE_SEAM = re.compile(rb"\n")
_JSON_SEAM = re.compile(rb"\}\r?\n(?=\{)")  # inside a JSON value, a comma would stand between the two
_FIRST_LINE_BYTES = 1 << 20


def json_seam(file: File, encoding: str) -> Seam | None:
    """Where JSON lines may be cut. They are known by their first."""
    if not is_plain_utf8(file, encoding):
        return None
    with file.open() as stream:
        first = stream.readline(_FIRST_LINE_BYTES)
    try:
        return _JSON_SEAM if isinstance(json.loads(first), dict) else None
    except (ValueError, RecursionError):
        return None


def read_in_parts(
    read: Callable[[FileGroup], list[pa.Table]], group: FileGroup, file: File, seam: Seam, workers: Workers
) -> Iterator[list[pa.Table]]:
    """What `read` gives for each part of the file, in order. Their counts go to the group's tally."""
    task = functools.partial(_read_part, read, group._replace(files=[], tally=Tally(), memory={}))
    for found in map_ahead(task, parts_of(file, seam), workers.threads, workers.executor):
        group.tally.add(found.tally)
        if found.error:
            raise found.error
        yield found.tables


class LinesCorpus(Corpus):
    """A corpus whose every line can be read by itself, so that threads or a cluster share out the parts of a file.

    `read` gets each part as it would a file, with the right line numbers.

    Example:
        class Pairs(turnloom.builders.LinesCorpus):
            corpus, suffixes, two_party = "pairs", (".txt",), True

            def read(self, reader):
                return reader.lines(lambda line: {"utterances": line.split("|")})
    """

    _holds_gil: ClassVar[bool] = False  # so that threads would only take turns, and evict each other's caches

    def _seam(self, file: File) -> Seam | None:
        """Where the file may be cut, if anywhere. JSON is cut only if it has a record on each line."""
        if (head_of(file, self.config.encoding) or "").lstrip().startswith(("{", "[{", "[\n", "[\r")):
            return json_seam(file, self.config.encoding)
        return LINE_SEAM if is_plain_utf8(file, self.config.encoding) else None

    def _plain_table(self, part: Part, tally: Tally) -> pa.Table | None:
        """The rows of a part, without a Python object for each. None leaves it to `read`, which names any fault."""
        return None

    def _joined(self, files: Iterable[Iterator[tuple[pa.Table, bool]]]) -> Iterator[pa.Table]:
        """From each file's tables, and whether each begins a part."""
        return (table for tables in files for table, _ in tables)

    def _tables_in_parts(self, group: FileGroup) -> Iterator[pa.Table]:
        texts = [reader.file for reader in group.readers() if unit_of(reader) == "line"]
        seams = [(file, seam) for file in texts if (seam := self._seam(file))]
        if len(seams) < len(group.files):
            return super()._tables_in_parts(group)
        return self._joined(self._file_tables(file, seam, group) for file, seam in seams)

    def _file_tables(self, file: File, seam: Seam, group: FileGroup) -> Iterator[tuple[pa.Table, bool]]:
        rows = 0
        workers = self._workers._replace(threads=1) if self._holds_gil else self._workers
        for tables in read_in_parts(self._part_tables, group, file, seam, workers):
            before = rows
            for number, table in enumerate(tables):
                places = np.arange(rows, rows := rows + len(table))
                # An id that `read` did not give is the row's number, which each part starts again.
                if table["id"].null_count or table["id"].equals(pa.chunked_array([_ids(places - before)])):
                    table = table.set_column(table.column_names.index("id"), "id", _ids(places))
                yield table, number == 0

    def _part_tables(self, group: FileGroup) -> list[pa.Table]:
        table = self._plain_table(cast(Part, group.files[0]), group.tally)
        return list(self._record_tables(group)) if table is None else [self._accepted(table, group)]


def _ids(numbers: Array) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


class _Read(NamedTuple):
    tables: list[pa.Table]
    tally: Tally
    error: InputError | None


def _read_part(read: Callable[[FileGroup], list[pa.Table]], group: FileGroup, part: Part) -> _Read:
    """An error is returned, so that it comes with the number of rows before it, and with no cluster's wrapping."""
    tally = Tally(io.StringIO())
    try:
        return _Read(read(group._replace(files=[part], tally=tally)), tally, None)
    except InputError as error:
        return _Read([], tally, error)
