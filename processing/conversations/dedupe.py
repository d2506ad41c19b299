"""Leaving out rows that repeat earlier ones, or the rows of a held-out split."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from turnloom._core.arrow import codes_of, whole_runs
from turnloom._core.counts import Counts, skipped
from turnloom._core.draws import hash_rows
from turnloom._core.ragged import Array, Ragged, run_starts
from turnloom.processing.conversations.near_copies import NearCopies
from turnloom.processing.conversations.prompts import Prompts, are_among, openings
from turnloom.processing.conversations.turn_hashes import TurnHashes
from turnloom.processing.conversations.wording import Wording

# These say where a row stands, and not what it holds.
_PLACES = {"id", "idx", "source", "group", "thread", "time", "score", "position", "parent"}


class Repeats:
    """Remembers a hash of each row that it has seen, over these columns or else over all that hold content.

    Unless it is `exact`, a dialogue that rewords an earlier one is not new either.
    """

    def __init__(self, columns: Sequence[str] = (), exact: bool = False) -> None:
        self._columns, self._seen, self._near = columns, set[int](), None if exact else NearCopies()

    def are_new(self, rows: pa.Table) -> Array:
        """The candidates of one `group` stay or go together, since a metric needs them all."""
        names = self._columns or [name for name in rows.column_names if name not in _PLACES] or rows.column_names
        groups, is_new = Ragged(_value_hashes(rows, names), np.append(_group_starts(rows), len(rows))), []
        for content in hash_rows(groups).tolist():
            is_new.append(content not in self._seen)
            self._seen.add(content)
        is_other = ~self._near.add(Wording.of(rows)) if self._near else np.ones(len(rows), bool)
        return np.asarray(np.repeat(np.array(is_new, bool), groups.lengths) & with_their_groups(rows, is_other))


def dedupe(tables: Iterable[pa.Table], repeats: Repeats, counts: Counts) -> Iterator[pa.Table]:
    for rows in whole_runs(tables, "group"):
        is_new = repeats.are_new(rows)
        counts.add(skipped("repeated row"), (~is_new).sum())
        yield rows.filter(is_new)


class HeldOut:
    """Remembers the rows and prompts of some splits."""

    def __init__(self, splits: Iterable[Iterable[pa.Table]]) -> None:
        self._near, asked, whole = NearCopies(), [], [np.zeros(0, np.uint64)]
        for split in splits:
            prompts = Prompts()
            for rows in split:
                self._near.add(wording := Wording.of(rows))
                prompts.add(wording)
                whole.append(_content_hashes(rows))
            asked.append(prompts.by_row())
        self._prompts = np.unique(np.concatenate(asked))
        self._rows = np.unique(np.concatenate(whole))

    def without(self, tables: Iterable[pa.Table], counts: Counts) -> Iterator[pa.Table]:
        """Training rows, less those that repeat or reword a held-out row or start with its prompt."""
        for rows in whole_runs(tables, "group"):
            wording = Wording.of(rows)
            own, is_kept = openings(wording), np.ones(len(rows), bool)
            is_repeat = are_among(_content_hashes(rows), self._rows)
            for reason, found in [
                ("copy of a held-out row", self._near.find(wording) | is_repeat),
                ("prompt of a held-out row", own.sums(are_among(own.values, self._prompts)) > 0),
            ]:
                is_lost = with_their_groups(rows, found)
                counts.add(skipped(reason), (is_lost & is_kept).sum())
                is_kept &= ~is_lost
            yield rows.filter(is_kept)


def _content_hashes(rows: pa.Table) -> Array:
    """Whatever the label, which a test split may hide."""
    if not {"utterances", "messages"}.isdisjoint(rows.column_names):
        return hash_rows(TurnHashes.of(rows).hashes)
    return _value_hashes(rows, sorted({*rows.column_names} - _PLACES - {"label", "labels"}) or rows.column_names)


def _value_hashes(rows: pa.Table, names: Sequence[str]) -> Array:
    values = zip(*(rows[name].to_pylist() for name in names), strict=True)
    return np.array([xxhash.xxh3_64_intdigest(ascii(own).encode()) for own in values], np.uint64)


def with_their_groups(rows: pa.Table, flags: Array) -> Array:
    """Also flag the other candidates of each flagged row's `group`."""
    starts = _group_starts(rows)
    return np.repeat(np.logical_or.reduceat(flags, starts), np.diff(starts, append=len(rows)))


def _group_starts(rows: pa.Table) -> Array:
    if "group" not in rows.column_names:
        return np.arange(len(rows))
    [groups] = codes_of(rows["group"])
    return np.union1d(run_starts(groups), np.flatnonzero(groups < 0))
