"""Each `Step`: the columns that it gives, how it reads a split, and what it does to the tables."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from turnloom._cache.provenance import Provenance
from turnloom._catalog.chat_batches import check_columns, has_roles, whole_chats
from turnloom._catalog.step_builder import Step, StepBuilder
from turnloom._core.counts import Counts, skipped
from turnloom._core.inputs import Rows, batches, features_in
from turnloom._core.options import check_count, flag
from turnloom._core.ragged import Ragged
from turnloom._core.tables import CUT, LINKS, LOG_ORDER, MESSAGES, OBJECTS, RESPONSE_LIST, RESPONSES, TEXTS
from turnloom.errors import SettingsError
from turnloom.processing.conversations import dedupe as deduplication
from turnloom.processing.conversations import stretches
from turnloom.processing.conversations.texts import with_texts
from turnloom.processing.messages import clean as cleaning
from turnloom.processing.messages.linker.predicting import remarks_on
from turnloom.processing.messages.linking import with_inferred_links
from turnloom.processing.messages.options import CutOptions, StepOptions
from turnloom.processing.messages.pipeline import Cutter, linked
from turnloom.processing.messages.redact import redact_texts
from turnloom.processing.messages.roster import Roster


@dataclasses.dataclass
class CutStep(Step):
    settings: CutOptions
    is_private: bool
    limit: int | None
    has_roles: bool

    verb = "Cutting"

    @classmethod
    def of(cls, sources: Mapping[str, Rows], settings: CutOptions, limit: int | None) -> "CutStep":
        check_count("limit", limit)
        origins = [Provenance.of(rows) for rows in sources.values()]
        if settings.keep_names is None:
            settings = dataclasses.replace(settings, keep_names=all(own.keeps_names for own in origins))
        if settings.drop_bots is None:
            settings = dataclasses.replace(settings, drop_bots=not all(own.keeps_bots for own in origins))
        return cls(settings, any(own.is_private for own in origins), limit, any(map(has_roles, sources.values())))

    def __post_init__(self) -> None:
        self.options = vars(self.settings) | {"limit": self.limit}
        self.has_memory = bool(self.limit or self.settings.dedupe or self.settings.assistant)

    def features(self, given: datasets.Features) -> datasets.Features:
        kept = [name for name in self.settings.keep_columns if name not in CUT]
        check_columns(given, self.settings.keep_columns)
        for name in set(kept) - given.keys():
            raise SettingsError(f"The messages have no column {name}. Check {flag('keep_columns')}.")
        if self.settings.log_order and self.has_roles:
            raise SettingsError("These messages have roles, so each answers those before it. Leave out --log-order.")
        own = CUT | ({"messages": OBJECTS} if self.has_roles else {}) | (LOG_ORDER if self.settings.log_order else {})
        own |= {name: datasets.List((given | MESSAGES)[name]) for name in kept}
        return datasets.Features(
            own | ({RESPONSES: RESPONSE_LIST} if self.settings.assistant and not self.has_roles else {})
        )

    def source_splits(self, given: list[str]) -> dict[str, str]:
        if self.settings.split_fractions and len(given) > 1:
            raise SettingsError(
                f"--split-fractions divides a corpus with no splits, but the files are {', '.join(given)}. "
                "Leave the option out, or pass the files of one split."
            )
        return dict.fromkeys(self.settings.shares(), given[0]) or super().source_splits(given)

    def read(self, rows: Rows) -> Iterator[pa.Table]:
        return whole_chats(rows, self.settings.keep_columns)

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        new = Cutter(self.settings, split, self.is_private, self.limit, self.has_roles)
        cutter: Cutter = memory.setdefault("cutter", new)
        return cutter.tables(() if cutter.is_full else tables, counts)

    def remarks(self, counts: Counts) -> list[str]:
        return remarks_on(counts)

    def finish(self, split: str, is_first: bool, memory: dict[str, Any]) -> None:
        if is_first and self.has_memory and not memory["cutter"].is_full:  # a test file may lack someone
            memory["cutter"].assistants.check_found()


@dataclasses.dataclass
class FilterStep(Step):
    """`assistant`, `redact`, and then `dedupe`."""

    settings: StepOptions
    is_private: bool = False
    is_exact: bool = False

    verb = "Filtering"

    def __post_init__(self) -> None:
        self.options, self.has_memory = vars(self.settings), self.settings.dedupe

    def features(self, given: datasets.Features) -> datasets.Features:
        if self.settings.assistant and "speakers" not in given:
            raise SettingsError("This corpus has no speakers. Leave out --assistant.")
        for name in self.settings.assistant:
            if not name.isdecimal():
                raise SettingsError(
                    f"This corpus numbers each row's speakers from 1. Pass --assistant 2, not {name!r}."
                )
        return given

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        kinds, regions = self.settings.redacted_kinds(self.is_private), self.settings.phone_regions
        if self.settings.assistant:
            tables = (_ending_with(rows, list(map(int, self.settings.assistant)), counts) for rows in tables)
        if kinds:
            tables = (with_texts(rows, lambda texts: redact_texts(texts, kinds, regions, counts)) for rows in tables)
        if self.settings.dedupe:
            repeats = memory.setdefault("repeats", deduplication.Repeats(exact=self.is_exact))
            tables = deduplication.dedupe(tables, repeats, counts)
        return iter(tables)


def _ending_with(rows: pa.Table, speakers: list[int], counts: Counts) -> pa.Table:
    last = Ragged.from_arrow(rows["speakers"]).tail(1)
    is_kept = last.sums(np.isin(last.values, speakers)) > 0
    counts.add(skipped("the response is not by --assistant"), (~is_kept).sum())
    return rows.filter(is_kept)


class HeldOutStep(Step):
    """Train gives way, so that scores on the other splits still compare with everyone else's."""

    verb = "Comparing"
    has_memory = True

    def memory_for(self, split: str, sources: Mapping[str, Rows]) -> dict[str, Any]:
        others = (self.read(rows) for name, rows in sources.items() if name != split)
        return {"held out": deduplication.HeldOut(others)} if split == "train" else {}

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        return memory["held out"].without(tables, counts) if memory else iter(tables)


def across_splits(builder: StepBuilder, dedupe: bool) -> StepBuilder:
    """The second half of `dedupe`, which needs every split of the first."""
    if not dedupe or "train" not in builder._file_groups or len(builder._file_groups) == 1:
        return builder
    return StepBuilder(builder.rows(), HeldOutStep(), None, builder._provenance.is_repeatable)


class ResponseStep(Step):
    verb = "Parting"

    def features(self, given: datasets.Features) -> datasets.Features:
        gone = [RESPONSES] * stretches.has_stretches(given.arrow_schema)
        return datasets.Features({name: feature for name, feature in given.items() if name not in gone})

    def read(self, rows: Rows) -> Iterator[pa.Table]:
        return batches(rows, list(features_in(rows)), 256)

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        return (stretches.by_response(rows)[0] if stretches.has_stretches(rows.schema) else rows for rows in tables)


@dataclasses.dataclass
class LinkStep(Step):
    pause_seconds: float

    verb = "Linking"

    def features(self, given: datasets.Features) -> datasets.Features:
        check_columns(given)
        return datasets.Features(given | MESSAGES | LINKS)

    def read(self, rows: Rows) -> Iterator[pa.Table]:
        return whole_chats(rows, tuple(features_in(rows)))

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        return (with_inferred_links(linked(rows, counts), self.pause_seconds, counts) for rows in tables)

    def remarks(self, counts: Counts) -> list[str]:
        return remarks_on(counts)


class CleanStep(Step):
    verb = "Cleaning"

    def features(self, given: datasets.Features) -> datasets.Features:
        if not {"speaker", "text"} <= given.keys():
            return given
        check_columns(given)
        return datasets.Features(given | MESSAGES | {"mentions": TEXTS})

    def read(self, rows: Rows) -> Iterator[pa.Table]:
        names = tuple(features_in(rows))
        return whole_chats(rows, names) if {"speaker", "text"} <= set(names) else super().read(rows)

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        for rows in tables:
            if "mentions" in rows.column_names:
                yield rows
            elif {"speaker", "text"} <= set(rows.column_names):
                messages = linked(rows, counts)
                yield cleaning.clean(messages, Roster(messages), counts)
            else:
                yield with_texts(rows, lambda texts: cleaning.without_mentions(texts, counts))
