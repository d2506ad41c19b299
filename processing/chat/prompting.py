"""The ids that come before a reply that is still to be written."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import with_columns
from turnloom._core.counts import Counts
from turnloom._core.roles import CONTINUES, tools_in
from turnloom._core.tables import RESPONSES
from turnloom.errors import InputError, RecordError, SettingsError
from turnloom.processing._shared.labels import IGNORED
from turnloom.processing.chat.adapting import adapted, opened, shown_to
from turnloom.processing.chat.fitting import Fitted
from turnloom.processing.chat.talks import Excerpt, Talk
from turnloom.processing.chat.template import Draft, Templates
from turnloom.processing.chat.with_roles import talk_of
from turnloom.processing.conversations.replies import plain_messages
from turnloom.processing.conversations.stretches import by_response
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.pipeline import Cutter
from turnloom.processing.messages.table import with_sources

_REPLY = "Reply"  # stands for it, until the row is cut before it


def has_roles(turns: Sequence[Any]) -> bool:
    return all(isinstance(turn, Mapping) and "role" in turn and "text" not in turn for turn in turns)


def draft_with_roles(templates: Templates, turns: Sequence[Any], system_prompt: str, tools: Any) -> Draft:
    try:
        messages, tools = plain_messages(map(dict, turns)), tools_in(tools)
    except RecordError as error:
        raise InputError(f"The turns cannot be read: {error}.") from None
    reply = {"role": "assistant", "content": _REPLY}
    talk = talk_of([*messages, reply], [system_prompt] * bool(system_prompt))
    if talk.fault or messages[-1]["role"] == "assistant" or CONTINUES in messages[-1]:
        raise InputError("The turns must have a user's message, and end in one or in a tool's result.")
    template = templates.of(bool(tools))
    talk = adapted(talk, template)
    excerpt = opened(talk, Excerpt(range(len(talk.turns)), [len(talk.turns) - 1]), template)
    return template.prompt(shown_to(template, talk, excerpt)[0].messages[:-1], tools)


def row_before_reply(
    turns: Sequence[Any], speaker: object, reply_to: int | None, is_stretch: bool, options: dict[str, Any]
) -> pa.Table:
    """The row that `cut` gives a chat which goes on with a reply by the speaker."""
    messages = _messages(turns, str(speaker), reply_to)
    try:
        settings = CutOptions(**options, assistant=(str(speaker),))
    except TypeError as error:
        raise SettingsError(f"prompt takes the options with which the chat was read ({error}).") from None
    tables = list(Cutter(settings, "train", True, None).tables([messages], Counts()))
    row = tables[-1].slice(len(tables[-1]) - 1) if tables else None
    if row is None or row["utterances"][0].as_py()[-1] != _REPLY or not row["id"][0].as_py().endswith(f"-{len(turns)}"):
        raise InputError(f"{speaker} has nothing to answer. End the turns with someone else's, or pass reply_to.")
    if not is_stretch and RESPONSES in row.column_names:
        rows = by_response(row)[0]
        row = rows.slice(len(rows) - 1)
    return with_columns(row, index=[0])


def ids_before_reply(talk: Talk, fitted: Fitted) -> list[int]:
    """Of the talk's last row, up to where the loss starts for the last time."""
    if not fitted.rows or fitted.rows[-1].excerpt.turns[-1] != len(talk.turns) - 1:
        raise InputError("No row would hold a reply to these turns: the last has no text, or is over max_length.")
    ids, is_context = fitted.ids.to_lists()[-1], np.array(fitted.labels.to_lists()[-1]) == IGNORED
    return ids[: np.flatnonzero(is_context[:-1] & ~is_context[1:])[-1] + 1]


def _messages(turns: Sequence[Any], speaker: str, reply_to: int | None) -> pa.Table:
    """Each turn is a pair of a speaker and a text, or a row of `load_messages`."""
    try:
        rows = [
            dict(own) if isinstance(own, Mapping) else dict(zip(("speaker", "text"), own, strict=True)) for own in turns
        ]
        rows = [own | {"speaker": own["speaker"] and str(own["speaker"]), "text": own["text"]} for own in rows]
    except (TypeError, ValueError, KeyError):
        raise InputError("Each turn must be a speaker and a text, as in ('Ann', 'Tea?'), or have those keys.") from None
    if reply_to is not None and not -len(rows) <= reply_to < len(rows):
        raise SettingsError(f"reply_to must be the place of one of the {len(rows)} turns, not {reply_to}.")
    rows = [own | {"id": str(own.get("id") or f"turn {at}")} for at, own in enumerate(rows)]
    # The speaker may be given by any of their names.
    known = (name["speaker"] for own in rows for name in own.get("names") or () if name["name"] == speaker)
    last = {name: rows[-1].get(name) for name in ("time", "topic")} if rows else {}
    parent = None if reply_to is None else rows[reply_to]["id"]
    rows.append(last | {"id": "reply", "speaker": next(known, speaker), "text": _REPLY, "parent": parent})
    names = dict.fromkeys(name for own in rows for name in own if name not in ("chat", "position", "role", "source"))
    table = pa.table({name: [own.get(name) for own in rows] for name in names})
    return with_sources(with_columns(table, chat=np.zeros(len(rows), np.int64), position=np.arange(len(rows))), 0)
