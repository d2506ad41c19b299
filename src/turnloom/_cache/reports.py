"""What a corpus's readers counted and skipped. It is kept in files, which outlast a worker process and a cache hit."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from turnloom._core.counts import Counts


class Note(NamedTuple):
    """Something to tell the user about a file. `level` is one of `logging`'s."""

    level: int
    file: str
    text: str


@dataclass
class Tally:
    """The account of one group of files, while it is read."""

    listing: IO[str] | None = None  # of the skipped records
    counts: Counts = field(default_factory=Counts)
    notes: list[Note] = field(default_factory=list)
    rows: int = 0
    records: int = 0  # those that were parsed one by one
    unreadable: int = 0
    speakers: dict[str, None] = field(default_factory=dict)  # among whom `assistant` was looked for
    unread_keys: dict[str, None] = field(default_factory=dict)
    first_rejected: str | None = None

    def add(self, later: "Tally") -> None:
        self.counts.update(later.counts)
        self.notes += later.notes
        self.rows += later.rows
        self.records += later.records
        self.unread_keys |= later.unread_keys
        self.unreadable += later.unreadable
        self.first_rejected = self.first_rejected or later.first_rejected
        if self.listing is not None and later.listing is not None:
            later.listing.seek(0)
            self.listing.writelines(later.listing)


@dataclass
class Reports:
    """One report for each group of files. `groups` is their number in each split.

    A stream has a `folder` only while a build reads it. The builder and every dataset made from it share this object.
    """

    folder: Path | None
    groups: Mapping[str, int]
    is_stream: bool = False

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @contextlib.contextmanager
    def kept_in(self, folder: Path) -> Iterator[None]:
        self.folder = folder
        try:
            yield
        finally:
            self.folder = None

    @contextlib.contextmanager
    def recording(self, split: str, group: int) -> Iterator[Tally]:
        tally, is_finished = Tally(), False
        if self.folder is None:
            yield tally
            return
        report, listing = self._paths(split, group)
        report.parent.mkdir(parents=True, exist_ok=True)
        with report.open("w", encoding="utf-8") as file, listing.open("w", 1, "utf-8") as tally.listing:
            try:
                yield tally
                is_finished = True
            finally:  # `take` leaves a stream in the middle of a file
                rows = tally.rows if is_finished else None
                listed = tally.listing.tell()
                json.dump({"rows": rows, "counts": tally.counts, "notes": tally.notes, "listed_bytes": listed}, file)

    def are_whole(self) -> bool:
        return all(
            report is not None and report["listed_bytes"] == self._paths(split, group)[1].stat().st_size
            for split in self.groups
            for group, report in enumerate(self._read(split))
        )

    def counts(self, split: str) -> Counts:
        total = Counts()
        for report in filter(None, self._read(split)):
            total.update(report["counts"])
        return total

    def notes(self) -> list[Note]:
        reports = (report for split in self.groups for report in self._read(split))
        return [Note(*note) for report in filter(None, reports) for note in report["notes"]]

    def rows(self, split: str) -> int | None:
        """How many the split has. None unless all of it was read."""
        rows = [report and report["rows"] for report in self._read(split)]
        return None if None in rows else sum(rows)

    def skipped(self, split: str) -> Iterator[bytes]:
        """One JSON line for each record that `on_error="skip"` left out."""
        for group in range(self.groups[split]) if self.folder else ():
            with contextlib.suppress(FileNotFoundError), self._paths(split, group)[1].open("rb") as lines:
                yield from lines

    def _read(self, split: str) -> Iterator[Any]:
        """None for a group that has no whole report."""
        for group in range(self.groups[split]):
            try:
                yield json.loads(self._paths(split, group)[0].read_bytes()) if self.folder else None
            except (FileNotFoundError, ValueError):
                yield None

    def _paths(self, split: str, group: int) -> tuple[Path, Path]:
        assert self.folder is not None
        return self.folder / split / f"{group:06d}.json", self.folder / split / f"{group:06d}.jsonl"
