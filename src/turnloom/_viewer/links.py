"""A stretch of a chat's log with its links, so that a user can judge them."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from turnloom._catalog.chat_batches import check_columns, whole_chats
from turnloom._catalog.table_steps import CutStep
from turnloom._core.arrow import codes_of, pair_codes
from turnloom._core.counts import Counts
from turnloom._core.inputs import Rows, features_in
from turnloom._core.ragged import Array, numbers
from turnloom._core.roles import NO_TEXT
from turnloom.processing.messages.link import Link
from turnloom.processing.messages.linking import with_inferred_links
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.pipeline import Cutter, linked
from turnloom.processing.messages.table import anonymous_apart, has_text
from turnloom.processing.messages.trees import are_linked

_MESSAGES, _CHARACTERS = 50, 280


class ShownMessage(NamedTuple):
    """One message. `parent` is a place in the stretch, or -1 for one before it, and `lane` keeps links apart."""

    speaker: int
    text: str
    opens_chat: bool
    kind: str | None
    score: float | None
    is_used: bool
    parent: int
    lane: int

    @property
    def link_in_words(self) -> str:
        score = f" {int(100 * self.score) / 100:.2f}" if self.score and self.kind == "predicted" else ""
        to = f"to {self.parent}" if self.parent >= 0 else "to an earlier one"
        return f"{to}, {self.kind}{score}{', not used' * (not self.is_used)}" if self.kind else ""


def stretch_of(messages: Rows, options: Mapping[str, Any]) -> list[ShownMessage]:
    """From the first chats, where most is predicted. The texts are as private as in rows cut with these options."""
    check_columns(features_in(messages))
    own = {field.name: options[field.name] for field in dataclasses.fields(CutOptions) if field.name in options}
    own["assistant"] = ()  # whose bursts would be joined
    step = CutStep.of({"train": messages}, CutOptions(**own), None)
    if step.has_roles or (table := next(whole_chats(messages), None)) is None:
        return []
    every = linked(with_inferred_links(linked(table, Counts()), step.settings.pause_seconds, Counts()), Counts())
    turns = Cutter(step.settings, "train", step.is_private, None).turns(every, Counts())
    parents, used = numbers(every["parent_row"]), numbers(turns["parent_row"])
    rows = np.flatnonzero(has_text(turns) | are_linked(used))
    interest = (parents[rows] >= 0) * (1 + (numbers(turns["link"])[rows] == Link.PREDICTED))
    start = np.convolve(interest, np.ones(_MESSAGES, int), "valid").argmax() if len(rows) > _MESSAGES else 0
    rows = rows[start : start + _MESSAGES]
    places = {row: place for place, row in enumerate(rows.tolist())}
    ends, chats = np.array([places.get(parent, -1) for parent in parents[rows]], int), numbers(turns["chat"])[rows]
    [speakers] = codes_of(turns["speaker"].take(rows))
    columns = (
        (1 + pair_codes(chats - chats[:1], anonymous_apart(speakers))).tolist(),
        [_shortened(text or NO_TEXT) for text in turns["text"].take(rows).to_pylist()],
        (np.diff(chats, prepend=chats[:1]) != 0).tolist(),
        *(every[name].take(rows).to_pylist() for name in ("link_kind", "link_score")),
        (used[rows] >= 0).tolist(),
        ends.tolist(),
        _lanes(ends, parents[rows] >= 0),
    )
    return [ShownMessage(*own) for own in zip(*columns, strict=True)]


def _shortened(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}…"


def _lanes(parents: Array, has_link: Array) -> list[int]:
    """Short links get the inner ones, and two that overlap never share one."""
    lanes, is_taken = np.zeros(len(parents), int), np.zeros((len(parents) + 1, len(parents) + 1), bool)
    for at in sorted(np.flatnonzero(has_link), key=lambda at: at - parents[at]):
        between = slice(parents[at] + 1, at + 1)
        lanes[at] = is_taken[:, between].any(axis=1).argmin()
        is_taken[lanes[at], between] = True
    return list(lanes.tolist())
