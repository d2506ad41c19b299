"""`turnloom.cut`, `link`, `clean`, `redact`, `dedupe` and `by_response`: the steps over whole datasets."""

import dataclasses
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import datasets

from turnloom._cache.provenance import Provenance
from turnloom._catalog.step_builder import StepBuilder
from turnloom._catalog.table_steps import CleanStep, CutStep, FilterStep, LinkStep, ResponseStep, across_splits
from turnloom._core.inputs import Rows
from turnloom._core.threads import Workers
from turnloom._engine.inspecting import check_kind
from turnloom._engine.splits import Data, named_splits
from turnloom._io.storage import PathLike
from turnloom.errors import SettingsError
from turnloom.processing.messages.options import CutOptions, StepOptions


def cut(
    messages: Data,
    *,
    limit: int | None = None,
    cache_dir: PathLike | None = None,
    num_proc: int | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Any:
    """Link and clean messages, and cut them into conversations. The result is cached, unless it is a stream.

    Args:
        messages: From `load_messages`, or any dataset that has `speaker` and `text`, or a dict of them.
        limit: Give only this many conversations of each split, or with `assistant` this many responses.
        cache_dir: By default, where the messages are cached.
        num_proc, executor: Threads, by default one a core, or a cluster. They share out the chats.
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
    builder = across_splits(builder, step.settings.dedupe)
    return _result(
        builder, isinstance(messages, Mapping) or bool(step.settings.split_fractions), Workers.of(num_proc, executor)
    )


def link(
    messages: Data,
    *,
    max_pause_minutes: float = CutOptions.max_pause_minutes,
    cache_dir: PathLike | None = None,
    num_proc: int | None = None,
    executor: Executor | None = None,
) -> Any:
    """Find who answers whom, as `cut` does by itself. This fills `parent`, and adds `link_kind` and `link_score`.

    A link that is given stays. Each other message gets its likeliest parent, or none if it seems to start a thread.

    Args:
        messages: From `load_messages`, or any dataset that has `speaker` and `text`, or a dict of them.
        max_pause_minutes, num_proc, executor: As for `cut`.
        cache_dir: By default, where the messages are cached.

    Example:
        sure = turnloom.link(messages).filter(lambda message: (message["link_score"] or 0) >= 0.7)
    """
    step = LinkStep(CutOptions(max_pause_minutes=max_pause_minutes).pause_seconds)
    builder = StepBuilder(_splits_of(messages), step, cache_dir, False)
    return _result(builder, isinstance(messages, Mapping), Workers.of(num_proc, executor))


def clean(
    data: Data, *, cache_dir: PathLike | None = None, num_proc: int | None = None, executor: Executor | None = None
) -> Any:
    """Take people's names out of the texts, as `cut` does by itself.

    Args:
        data: Messages lose the names of their chat's people, and gain `mentions`. Any other rows lose only what is
            marked as a mention, such as `@kim`. A dataset, or a dict of them.
        cache_dir: By default, where the data is cached.
        num_proc, executor: As for `cut`.

    Example:
        turnloom.clean(messages)["text"]
    """
    builder = StepBuilder(_splits_of(data), CleanStep(), cache_dir, False)
    return _result(builder, isinstance(data, Mapping), Workers.of(num_proc, executor))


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


def dedupe(data: Data, *, exact: bool = False, cache_dir: PathLike | None = None) -> Any:
    """Leave out each row that repeats or rewords an earlier one of its split, whatever its id, source and time.

    A split named train also loses the dialogues that reword a row of another split, or start with its prompt.

    Args:
        data: A dataset, or a dict of them. The candidates of one `group` count as one row.
        exact: Leave out only exact repeats within a split.
        cache_dir: By default, where the data is cached.

    Example:
        talks = turnloom.dedupe(talks)
    """
    builder = StepBuilder(_splits_of(data), FilterStep(StepOptions(dedupe=True), is_exact=exact), cache_dir, False)
    return _result(across_splits(builder, not exact), isinstance(data, Mapping))


def by_response(data: Data, *, cache_dir: PathLike | None = None) -> Any:
    """Give each response of a chat's stretches a row of its own, as every recipe but `Chat` does by itself.

    Args:
        data: What was cut with `assistant`, or a dict of its splits. Any other rows stay as they are.
        cache_dir: By default, where the data is cached.

    Example:
        replies = [row["utterances"][-1] for row in turnloom.by_response(talks)]
    """
    return _result(StepBuilder(_splits_of(data), ResponseStep(), cache_dir, False), isinstance(data, Mapping))


def _splits_of(data: Data) -> dict[str, Rows]:
    splits = named_splits(data)
    for name, rows in splits.items():
        check_kind(name, rows)
    return splits


def _is_as_read(rows: Rows) -> bool:
    provenance = Provenance.of(rows)
    is_whole = isinstance(rows, datasets.Dataset) and provenance.extent(len(rows)) == "whole"
    return is_whole and not provenance.upstream and provenance.options.get("limit") is None


def _result(builder: StepBuilder, is_dict: bool, workers: Workers | None = None) -> Any:
    splits = builder.rows(workers)
    return splits if is_dict else next(iter(splits.values()))
