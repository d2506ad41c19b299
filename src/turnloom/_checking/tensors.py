"""The findings that need a recipe, and what rules score on its rows without reading the text."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turnloom._checking import findings
from turnloom._checking.findings import EXAMPLES, Finding
from turnloom._core.baselines import Rule
from turnloom._core.columns import Batch
from turnloom._core.counts import Counts, Kind, counted, objective_of, skipped, unknown_among
from turnloom._core.inputs import batches
from turnloom._core.ragged import Array
from turnloom._engine.chunks import on_disk
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.encoding import encode_batch, encode_split, in_one_table, vocabulary_flag, without_counts
from turnloom._engine.splits import SourceSplit
from turnloom.processing.conversations.stretches import has_stretches

_RULED_ROWS = 100_000
_BATCH_ROWS = 1024
_NO_TARGET = "without "


class TensorCheck:
    """Of one split of one source. `rules` holds each batch's, by task and name."""

    def __init__(self, given: SourceSplit) -> None:
        self.source = given.source
        self.rules: dict[tuple[str, str], list[Rule]] = defaultdict(list)
        with on_disk(given) as self._split:
            self._encoded = encode_split(self._split)
            self._findings = self._counted(self._assembled_counts())
            self._find_examples()
        self.findings = list(self._findings.values())

    def _assembled_counts(self) -> Counts:
        encoded, counts = self._encoded, self._encoded.counts
        # A rule that learns a table needs many rows, so a small split is judged with its copies.
        copies = max(1, min(encoded.recipe.copies_per_row, _RULED_ROWS // max(len(encoded.table), 1)))
        for rows in _runs(encoded):
            tokens = encoded.table.slice(rows[0], len(rows))
            for copy in range(copies):
                made = encoded.made(tokens, np.full_like(rows, copy), rows)
                counts.update({} if copy else _without_targets(made))
                if rows[0] < _RULED_ROWS:
                    self._add_rules(encoded.conformed(made, len(rows)))
        return counts

    def _add_rules(self, batch: Batch) -> None:
        for task, rules in self._encoded.recipe.baselines(batch).items():
            for name, rule in rules.items():
                self.rules[task, name].append(rule)

    def _counted(self, counts: Counts) -> dict[str, Finding]:
        """By the name of their count."""
        split, rows = self._split, len(self._encoded.table)
        kinds = {name: (findings.no_target(objective), rows) for name in counts if (objective := _objective(name))}
        skips = counts.of(Kind.SKIPPED)
        # A grounded dialogue is skipped round by round, and a stretch response by response.
        has_many = "histories" in split.inputs or has_stretches(split.data.features.arrow_schema)
        unit, total = ("encoded rows", rows + sum(skips.values())) if has_many else ("rows", len(split.data))
        kinds |= {skipped(reason): (findings.left_out(reason, unit), total) for reason in skips}
        option = vocabulary_flag(split.recipe)
        for what in counts.unknown_shares():
            kinds[unknown_among(what)] = (findings.unknown(what, option), counts[counted(what)])
        return {
            name: Finding(kind, split.name, split.source, split.provenance.options, counts[name], total)
            for name, (kind, total) in kinds.items()
            if counts[name]
        }

    def _find_examples(self) -> None:
        """Token rows do not say which line they are from. So runs of text rows are halved until one is to blame."""
        start = 0
        for batch in batches(self._split.data, self._split.inputs, self._split.recipe.window_rows):
            if not self._wanted():
                return
            self._search(batch, start)
            start += len(batch)

    def _wanted(self) -> list[str]:
        return [name for name, found in self._findings.items() if len(found.examples) < min(EXAMPLES, found.count)]

    def _search(self, batch: pa.Table, start: int) -> None:
        counts = Counts()
        encoded = encode_batch(batch, start + np.arange(len(batch)), self._split.recipe)
        # What `combine` counts, such as an answer with no rival, would be true of any row by itself.
        if len(encoded := in_one_table(without_counts(encoded, counts), self._split.recipe, Counts())):
            counts.update(_without_targets(self._encoded.made(encoded, np.zeros(len(encoded), np.int64), None)))
        if len(batch) == 1:
            for name in filter(counts.get, self._wanted()):
                self._findings[name].add_example(batch, start, 0)
            return
        middle = len(batch) // 2
        for offset, half in [(0, batch.slice(0, middle)), (middle, batch.slice(middle))]:
            if any(map(counts.get, self._wanted())):
                self._search(half, start + offset)


def baselines(checks: Sequence[TensorCheck]) -> dict[str, dict[str, Any]]:
    """By task and rule. A mixture's sources number their contexts alike, so each has tasks of its own."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for check in checks:
        for (task, name), parts in check.rules.items():
            arrays = [np.concatenate(pieces) for pieces in zip(*(part.arrays for part in parts), strict=True)]
            if len(arrays[0]):
                figures = {key: None if math.isnan(value) else value for key, value in parts[0].metric(*arrays).items()}
                found[f"{task} of {check.source}" if check.source else task][name] = figures
    return dict(found)


def _runs(encoded: EncodedSplit) -> Iterator[Array]:
    """The numbers of all token rows, a batch at a time. A batch ends where a context's candidates do."""
    size, units, start = len(encoded.table), encoded.units, 0
    step = min(_BATCH_ROWS, -(-size // 2))  # so that a row's copies are all in one half of the batches
    while start < size:
        stop = min(start + step, size)
        while units is not None and stop < min(size, start + 2 * _BATCH_ROWS) and units[stop] == units[stop - 1]:
            stop += 1
        yield np.arange(start, stop)
        start = stop


def _without_targets(made: Batch) -> Counts:
    """For each objective, the rows that have no target."""
    counts = Counts()
    for name, targets in made.items():
        if objective := objective_of(name):
            by_row = np.asarray(targets).reshape(len(targets), -1)
            counts[_NO_TARGET + objective] = int((~by_row.any(axis=1)).sum())
    return counts


def _objective(name: str) -> str | None:
    return name.removeprefix(_NO_TARGET) if name.startswith(_NO_TARGET) else None
