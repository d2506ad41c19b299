"""What is shown: a few described rows, and figures over many."""

import itertools
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from turnloom._core.columns import Batch, Column, batch_rows, features_of, to_table
from turnloom._core.counts import Counts
from turnloom._core.description import Description
from turnloom._engine.mixture import SOURCE_INDEX
from turnloom._engine.rows import OrderedRows
from turnloom._engine.sources import SplitSources
from turnloom._output.manifest import Output
from turnloom._output.restoring import recipe_of
from turnloom._viewer.links import ShownMessage
from turnloom.errors import InputError
from turnloom.processing import Recipe

_MEASURED_ROWS = 50_000
_BATCH_ROWS = 512


@dataclass
class Preview:
    """`lengths` and `labels` cover the first `measured` of the split's `total` rows; `counts` cover all of them."""

    title: str
    total: int
    counts: Counts
    rows: list[Description] = field(default_factory=list)
    measured: int = 0
    report: dict[str, Any] | None = None  # of `check`, which needs the text rows
    log: list[ShownMessage] = field(default_factory=list)  # a stretch of the chat that the rows were cut from
    lengths: dict[tuple[str, int], Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    labels: dict[str, Counter[tuple[int, str]]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, row: Description, source: str) -> None:
        self.rows.append(replace(row, parts={"source": source, **row.parts}) if source else row)

    def measure(self, recipe: Recipe, columns: Sequence[Column], batch: Batch) -> None:
        measures = recipe.describe_batch(batch)
        self.measured += batch_rows(columns, batch)
        for title, (lengths, limit) in measures.lengths.items():
            self.lengths[title, limit].update(_tally(lengths))
        for title, (labels, names) in measures.labels.items():
            for label, number in _tally(labels).items():
                name = "none" if label < 0 else names[label] if label < len(names) else str(label)
                self.labels[title][label, name] += number


def preview_recipe(sources: SplitSources, rows: int, measure: bool) -> Preview:
    """The first rows that `build` would write."""
    ordered, first = OrderedRows.stored(sources.encode(only_looks=True), sources.mixing), sources.first
    corpus = " and ".join(sources.mixing.names) if sources.mixing else first.provenance.corpus
    preview = Preview(f"{first.recipe.name} on {corpus or 'a dataset'}, {first.name}", len(ordered), Counts())
    for counts in [*ordered.encoding_counts(), *(split.provenance.counts() for split in sources.splits)]:
        preview.counts.update(counts)
    if not len(ordered):
        lost = preview.counts.in_words()
        raise InputError(f"{first.name} has no rows to show{f': {lost}' * bool(lost)}. Check the data and settings.")
    shown = next(ordered.runs(rows))
    picks = ordered.order.at(shown)
    for row, source, number in zip(ordered.table(shown).to_pylist(), picks.sources, picks.rows, strict=True):
        split = sources.splits[source]
        preview.add(split.recipe.describe(row, ordered.sources[source].token_row(number)), split.source)
    for positions in ordered.runs(_BATCH_ROWS) if measure else ():
        batch, by_source = ordered.assemble(positions)
        for counts in by_source:
            preview.counts.update(counts)
        if positions[0] < _MEASURED_ROWS:
            preview.measure(first.recipe, ordered.columns, batch)
    return preview


def preview_output(output: Output, split: str | None, rows: int, measure: bool) -> Preview:
    split = output.choose_split(split or next(iter(output.formats)))
    manifest, columns = output.manifest, output.formats[split].stored_columns()
    entry = manifest["splits"][split]
    title = f"{manifest['recipe']['name']} on {manifest['corpus']['name'] or 'a dataset'}, {split}"
    preview = Preview(title, entry["written"], Counts.from_manifest(entry))
    sources = {source["index"]: name for name, source in manifest.get("sources", {}).items()}
    batches = itertools.chain.from_iterable(output.read(split, shard) for shard in output.shards(split))
    with tempfile.TemporaryDirectory() as scratch:
        recipe = recipe_of(output, split, Path(scratch)) or Recipe()  # which shows rows as they are stored
        for batch in batches:
            for row in _as_rows(columns, batch, rows - len(preview.rows)):
                preview.add(recipe.describe(row), sources[row[SOURCE_INDEX.name]] if sources else "")
            if measure:
                preview.measure(recipe, columns, batch)
            if len(preview.rows) == rows and (not measure or preview.measured >= _MEASURED_ROWS):
                break
    return preview


def _as_rows(columns: Sequence[Column], batch: Batch, rows: int) -> Iterable[dict[str, Any]]:
    return list(to_table(columns, batch, features_of(columns).arrow_schema).slice(0, rows).to_pylist())


def _tally(values: Any) -> dict[int, int]:
    found, numbers = np.unique(np.asarray(values, np.int64), return_counts=True)
    return dict(zip(found.tolist(), numbers.tolist(), strict=True))
