"""What a builder reads a file through. It knows the current line, and stops at a bad record or skips and counts it."""

import contextlib
import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from turnloom._cache.reports import Tally
from turnloom._core.counts import skipped
from turnloom._core.roles import MEDIA
from turnloom._io.files import File
from turnloom._io.parts import Part
from turnloom._io.text import BAD_BYTE, filled_lines, undecodable
from turnloom.builders._readers.columnar import columnar_rows, is_columnar
from turnloom.builders._readers.config import CorpusConfig
from turnloom.builders._readers.dialects import Layout, Quoting
from turnloom.builders._readers.json_records import Enclosing, Search, is_json, json_records
from turnloom.builders._readers.renaming import Renamer
from turnloom.builders._readers.tables import TableRow, table_rows
from turnloom.errors import InputError, RecordError

T = TypeVar("T")
_Spellings = str | Sequence[str]

_HOPELESS = 100_000  # bad records at the start of a file, after which the rest is not tried
_LOOK_AHEAD = 1_000


class LineError(InputError):
    """A bad record among others that can be read."""


class Reader:
    """One input file, as `Corpus.read` gets it. Encodings, compression and archives are dealt with.

    `lines`, `json`, `table` and `records` yield `parse(record)` for each record, unless that is None. `parse` raises
    `RecordError` for a bad record. The reader then stops with the file and line, or skips and counts it.

    Attributes:
        split: The name of the split that is being read.
        line: The line of the current record.
        file: Its `name` is for messages, and `with file.open() as stream` gives its decompressed bytes.
        encoding: That of `--encoding`.
    """

    def __init__(self, file: File, split: str, config: CorpusConfig, tally: Tally) -> None:
        self.file, self.split, self.encoding = file, split, config.encoding
        self.line, self.unit = 0, "line"
        self.enclosing = Enclosing(None, {})  # of the current JSON record
        self._config, self._tally, self._renamer = config, tally, Renamer(config.columns)

    @functools.cached_property
    def _is_columnar(self) -> bool:
        """Asking opens the file, and an export has thousands."""
        return not self.file.is_workbook and not isinstance(self.file, Part) and is_columnar(self.file)

    @property
    def source(self) -> str:
        """The file and line of the current record."""
        return f"{self.file.name}, {self.unit} {self.line}"

    def lines(self, parse: Callable[[str], T | None]) -> Iterator[T]:
        """Parse each line that is not blank.

        Example:
            reader.lines(lambda line: {"utterances": line.split("|")})
        """
        lines = filled_lines(self.file, self.encoding)
        return self.records(
            ((at, undecodable(self.encoding) if BAD_BYTE in text else text) for at, text in lines), parse
        )

    def json(self, parse: Callable[[Any], T | None], inside: Collection[str] = ()) -> Iterator[T]:
        """Parse each record of JSON lines or of a JSON list, or each row of Parquet, Arrow or a loaded dataset.

        Args:
            parse: Gets the decoded record.
            inside: Keys under which records are also looked for, such as "data" for `{"data": [...]}`.

        Example:
            reader.json(lambda record: {"utterances": record["turns"]}, inside=["data"])
        """
        return self.records(objects_of(self, Search(inside)), parse, unit_of(self))

    def table(
        self,
        parse: Callable[[dict[str, Any]], T | None],
        required: Sequence[_Spellings],
        optional: Sequence[_Spellings] = (),
    ) -> Iterator[T]:
        """Parse each row of a table with a header and CSV's quoting, separated by commas, semicolons, tabs or bars.

        A sheet of a workbook, Parquet and a loaded dataset are tables too.

        Args:
            parse: Gets a dict of the row's texts. The columns asked for are under their first names. The others are
                under their letters and digits in lower case, and are None where the row ends before them.
            required: The columns that the header must have, in any order, case and spacing. Each is a name, or a
                tuple of the names that it may have.
            optional: Those that it may have. One that it lacks is not in the dict.

        Example:
            reader.table(lambda row: {"utterances": [row["ask"], row["answer"]]}, ["ask", ("answer", "reply")])
        """

        def parse_cells(row: TableRow) -> T | None:
            return parse({name: row.cells[at] if at < len(row.cells) else None for name, at in row.columns.items()})

        layout = Layout(_spellings(required), _spellings(optional))
        return self.records(rows_of(self, layout, "csv"), parse_cells, unit_of(self))

    def records(
        self, numbered: Iterable[tuple[int, Any]], parse: Callable[[Any], T | None], unit: str = "line"
    ) -> Iterator[T]:
        """Parse the records of any other format.

        Args:
            numbered: Pairs of a number for messages and a record. A `RecordError` stands for a record that is bad.
            parse: Gets the record.
            unit: What the numbers count.

        Example:
            with reader.file.open() as stream:
                yield from reader.records(enumerate(yaml.safe_load_all(stream), 1), parse, unit="document")
        """
        self.unit, numbered, has_read = unit, iter(numbered), self.file.lines_before > 0
        for tried, (self.line, record) in enumerate(numbered, 1):
            try:
                result = _parsed(record, parse)
            except RecordError as error:
                if not has_read and self._config.on_error == "stop":
                    self._check_others(error, numbered, parse)
                self._reject(error)
                if not has_read and tried == _HOPELESS:
                    first = self._tally.first_rejected
                    raise InputError(f"{first}. None of the first {tried:,} records could be read.") from None
                continue
            has_read = True
            self._tally.records += 1
            if result is not None:
                yield result

    def _check_others(self, error: RecordError, rest: Iterator[tuple[int, Any]], parse: Callable[[Any], Any]) -> None:
        """The first record is bad. Stop here unless skipping would be a remedy."""
        remedy = "Fix the line."
        with contextlib.suppress(InputError):
            for _, record in itertools.islice(rest, _LOOK_AHEAD):
                remedy = "The records after it cannot be read either."
                with contextlib.suppress(RecordError):
                    _parsed(record, parse)
                    return
        self._renamer.check_found(self.file.name)
        raise InputError(f"{self.source}: {error}. {remedy}") from None

    def _reject(self, error: RecordError) -> None:
        if self._config.on_error == "stop":
            raise LineError(f"{self.source}: {error}. Fix the line, or pass --on-error skip.") from None
        self.count(skipped(error.reason))
        self._tally.unreadable += error.reason != MEDIA
        self._tally.first_rejected = self._tally.first_rejected or f"{self.source}: {error}"
        if self._tally.listing is not None:
            entry = {"split": self.split, "file": self.file.name, "line": self.line, "reason": error.reason}
            self._tally.listing.write(json.dumps(entry | {"message": str(error)}) + "\n")

    def count(self, key: str, number: int = 1) -> None:
        """Add to the manifest's counts.

        Args:
            key: From the toolkit's `skipped`, `truncated`, `changed` or `counted`.
            number: How much to add.

        Example:
            reader.count(changed("signatures removed"))
        """
        self._tally.counts.add(key, number)


class FileGroup(NamedTuple):
    """Files that are read together, and share one tally. `memory` is shared with the groups that are read before."""

    files: list[File]
    split: str
    config: CorpusConfig
    tally: Tally
    memory: dict[str, Any]

    @classmethod
    def of(cls, reader: Reader) -> "FileGroup":
        return cls([reader.file], reader.split, reader._config, reader._tally, {})

    def readers(self) -> list[Reader]:
        return [Reader(file, self.split, self.config, self.tally) for file in self.files]

    def only(self, files: list[File]) -> "FileGroup":
        return self._replace(files=files)


def unit_of(reader: Reader) -> str:
    return "row" if reader.file.is_workbook or reader._is_columnar else "line"


def holds_objects(reader: Reader) -> bool:
    """Whether the file is for `objects_of`, and no text or sheet."""
    return reader._is_columnar or (not reader.file.is_workbook and is_json(reader.file, reader.encoding))


def objects_of(reader: Reader, search: Search, mend: Callable[[str], str] | None = None) -> Iterator[tuple[int, Any]]:
    """The numbered records of JSON or of a columnar file, with the names that `columns` gives."""
    file, renamer = reader.file, reader._renamer
    if reader._is_columnar:
        found: Iterator[Any] = ((at, row, reader.enclosing) for at, row in enumerate(columnar_rows(file), 1))
    else:
        renamed = search._replace(is_record=lambda record: search.is_record(renamer.record(record)))
        found = json_records(file, reader.encoding, renamed if renamer else search, mend)
    for number, record, reader.enclosing in found:
        yield number, renamer.record(record) if renamer else record
    renamer.check_found(file.name)


def rows_of(reader: Reader, layout: Layout, quoting: Quoting) -> Iterator[tuple[int, TableRow | RecordError]]:
    """The numbered rows of a table, with the names that `columns` gives."""
    yield from table_rows(reader.file, reader.encoding, dataclasses.replace(layout, renamer=reader._renamer), quoting)
    reader._renamer.check_found(reader.file.name)


def reject(reader: Reader, error: RecordError) -> None:
    """Stop at the current line, or skip and count, for a fault that shows only after `parse` has returned."""
    reader._reject(error)


def tally_of(reader: Reader) -> Tally:
    return reader._tally


def _parsed(record: Any, parse: Callable[[Any], T | None]) -> T | None:
    if isinstance(record, RecordError):
        raise record
    return parse(record)


def _spellings(headers: Sequence[_Spellings]) -> dict[str, Sequence[str]]:
    spellings = [[header] if isinstance(header, str) else header for header in headers]
    return {names[0]: names for names in spellings}
