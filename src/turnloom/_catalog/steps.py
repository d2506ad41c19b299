"""`turnloom.cut`, `link`, `clean`, `redact`, `dedupe` and `by_response`: the steps over whole datasets."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from turnloom._engine.inspecting import check_kind
from turnloom._engine.splits import Data, named_splits
from turnloom._io.storage import PathLike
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


def cut(messages: Data, *, limit: int | None = None, cache_dir: PathLike | None = None, **options: Any) -> Any:
    """Link and clean messages, and cut them into conversations. The result is cached, unless it is a stream.

    Args:
        messages: From `load_messages`, or any dataset that has `speaker` and `text`, or a dict of them.
        limit: Give only this many conversations of each split, or with `assistant` this many responses.
        cache_dir: By default, where the messages are cached.
        **options: Those of `load_dataset` for a chat, such as `max_turns`, `assistant` and `redact`.

    Returns:
        A dataset for a dataset. It is a dict of splits for a dict, and with `split_fractions`.

    Example:
        talks = turnloom.cut(messages.filter(lambda message: message["kind"] != "bot"), max_turns=5)
    """
    known = [field.name for field in dataclasses.fields(CutOptions)]
    for unknown in options.keys() - known:
        raise SettingsError(f"cut has no option {unknown}. It has {', '.join(known)}.")
    sources = _splits_of(messages)
    step = CutStep.of(sources, CutOptions(**options), limit)
    builder = StepBuilder(sources, step, cache_dir, all(map(_is_as_read, sources.values())))
    return _result(builder, isinstance(messages, Mapping) or bool(step.settings.split_fractions))


def link(messages: Data, *, max_pause_minutes: float = 30.0, cache_dir: PathLike | None = None) -> Any:
    """Find who answers whom, as `cut` does by itself. This fills `parent`, and adds `link_kind` and `link_score`.

    A link that is given stays. Each other message gets its likeliest parent, or none if it seems to start a thread.

    Args:
        messages: From `load_messages`, or any dataset that has `speaker` and `text`, or a dict of them.
        max_pause_minutes: As for `cut`.
        cache_dir: By default, where the messages are cached.

    Example:
        sure = turnloom.link(messages).filter(lambda message: (message["link_score"] or 0) >= 0.7)
    """
    step = _LinkStep(CutOptions(max_pause_minutes=max_pause_minutes).pause_seconds)
    return _result(StepBuilder(_splits_of(messages), step, cache_dir, False), isinstance(messages, Mapping))


def clean(data: Data, *, cache_dir: PathLike | None = None) -> Any:
    """Take people's names out of the texts, as `cut` does by itself.

    Args:
        data: Messages lose the names of their chat's people, and gain `mentions`. Any other rows lose only what is
            marked as a mention, such as `@kim`. A dataset, or a dict of them.
        cache_dir: By default, where the data is cached.

    Example:
        turnloom.clean(messages)["text"]
    """
    return _result(StepBuilder(_splits_of(data), _CleanStep(), cache_dir, False), isinstance(data, Mapping))


def redact(
    data: Data,
    kinds: str | Sequence[str] = ("email", "card", "secret"),
    *,
    phone_regions: str | Sequence[str] = ("US",),
    cache_dir: PathLike | None = None,
) -> Any:
    """Replace private text by its kind in brackets, in every column of text. This is not anonymization.

    Args:
        data: A dataset, or a dict of them.
        kinds: Any of email, url, phone, card, ip and secret.
        phone_regions: The countries whose phone numbers are found with no + prefix.
        cache_dir: By default, where the data is cached.

    Example:
        talks = turnloom.redact(talks, ["email", "phone"])
    """
    options: dict[str, Any] = {"redact": kinds, "phone_regions": phone_regions}
    step = FilterStep(StepOptions(**options))
    return _result(StepBuilder(_splits_of(data), step, cache_dir, False), isinstance(data, Mapping))


def dedupe(data: Data, *, cache_dir: PathLike | None = None) -> Any:
    """Leave out each row that repeats an earlier one of its split, whatever its id, source and time.

    Args:
        data: A dataset, or a dict of them. The candidates of one `group` count as one row.
        cache_dir: By default, where the data is cached.

    Example:
        talks = turnloom.dedupe(talks)
    """
    step = FilterStep(StepOptions(dedupe=True))
    return _result(StepBuilder(_splits_of(data), step, cache_dir, False), isinstance(data, Mapping))


def by_response(data: Data, *, cache_dir: PathLike | None = None) -> Any:
    """Give each response of a chat's stretches a row of its own, as every recipe but `Chat` does by itself.

    Args:
        data: What was cut with `assistant`, or a dict of its splits. Any other rows stay as they are.
        cache_dir: By default, where the data is cached.

    Example:
        replies = [row["utterances"][-1] for row in turnloom.by_response(talks)]
    """
    return _result(StepBuilder(_splits_of(data), _ResponseStep(), cache_dir, False), isinstance(data, Mapping))


def _splits_of(data: Data) -> dict[str, Rows]:
    splits = named_splits(data)
    if not splits:
        raise SettingsError("The data holds no splits.")
    for name, rows in splits.items():
        check_kind(name, rows)
    return splits


def _is_as_read(rows: Rows) -> bool:
    provenance = Provenance.of(rows)
    is_whole = isinstance(rows, datasets.Dataset) and provenance.extent(len(rows)) == "whole"
    return is_whole and not provenance.upstream and provenance.options.get("limit") is None


def _result(builder: StepBuilder, is_dict: bool) -> Any:
    if not builder.is_stream:
        builder.download_and_prepare()
    splits = builder.as_streaming_dataset() if builder.is_stream else builder.as_dataset()
    return splits if is_dict else next(iter(splits.values()))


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
        if is_first and not memory["cutter"].is_full:  # a test file may lack someone
            memory["cutter"].assistants.check_found()


@dataclasses.dataclass
class FilterStep(Step):
    """`assistant`, `redact`, and then `dedupe`."""

    settings: StepOptions
    is_private: bool = False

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
            tables = deduplication.dedupe(tables, memory.setdefault("repeats", deduplication.Repeats()), counts)
        return iter(tables)


def _ending_with(rows: pa.Table, speakers: list[int], counts: Counts) -> pa.Table:
    last = Ragged.from_arrow(rows["speakers"]).tail(1)
    is_kept = last.sums(np.isin(last.values, speakers)) > 0
    counts.add(skipped("the response is not by --assistant"), (~is_kept).sum())
    return rows.filter(is_kept)


class _ResponseStep(Step):
    verb = "Parting"

    def features(self, given: datasets.Features) -> datasets.Features:
        gone = [RESPONSES] * stretches.has_stretches(given.arrow_schema)
        return datasets.Features({name: feature for name, feature in given.items() if name not in gone})

    def read(self, rows: Rows) -> Iterator[pa.Table]:
        return batches(rows, list(features_in(rows)), 256)

    def run(self, tables: Iterable[pa.Table], split: str, memory: dict[str, Any], counts: Counts) -> Iterator[pa.Table]:
        return (stretches.by_response(rows)[0] if stretches.has_stretches(rows.schema) else rows for rows in tables)


@dataclasses.dataclass
class _LinkStep(Step):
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


class _CleanStep(Step):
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
