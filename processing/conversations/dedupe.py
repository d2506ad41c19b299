"""Leaving out rows that repeat earlier ones."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from turnloom._core.arrow import codes_of, whole_runs
from turnloom._core.counts import Counts, skipped
from turnloom._core.ragged import Array, run_starts

# These say where a row stands, and not what it holds.
_PLACES = {"id", "idx", "source", "group", "thread", "time", "score", "position", "parent"}


class Repeats:
    """Remembers a hash of each row that it has seen, over these columns or else over all that hold content."""

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self._columns, self._seen = columns, set[int]()

    def are_new(self, rows: pa.Table, starts: Array | None = None) -> Array:
        """With `starts`, the run of rows from each is judged as one."""
        names = self._columns or [name for name in rows.column_names if name not in _PLACES] or rows.column_names
        values = list(zip(*(rows[name].to_pylist() for name in names), strict=True))
        starts = np.arange(len(rows)) if starts is None else starts
        sizes, is_new = np.diff(starts, append=len(rows)), []
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
            content = xxhash.xxh3_64_intdigest(ascii(values[start : start + size]).encode())
            is_new.append(content not in self._seen)
            self._seen.add(content)
        return np.repeat(np.array(is_new, bool), sizes)


def dedupe(tables: Iterable[pa.Table], repeats: Repeats, counts: Counts) -> Iterator[pa.Table]:
    """The candidates of one `group` stay or go together, since a metric needs them all."""
    for rows in whole_runs(tables, "group"):
        starts = None
        if "group" in rows.column_names:
            [groups] = codes_of(rows["group"])
            starts = np.union1d(run_starts(groups), np.flatnonzero(groups < 0))
        is_new = repeats.are_new(rows, starts)
        counts.add(skipped("repeated row"), (~is_new).sum())
        yield rows.filter(is_new)
