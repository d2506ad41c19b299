"""Rows with `messages`, or with TRL's `prompt` and `completion`, as talks."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.counts import changed, skipped
from turnloom._core.inputs import refuse
from turnloom._core.roles import CONTINUES, MEDIA, NO_TEXT, PLACEHOLDER, SYSTEM_ROLES, Message, parsed, tools_in
from turnloom.errors import RecordError
from turnloom.processing.chat.talks import Talk
from turnloom.processing.chat.template import Span
from turnloom.processing.conversations.examples import as_context
from turnloom.processing.conversations.replies import join_replies, plain_messages
from turnloom.processing.toolkit.objects import read_objects

NO_REPLY, NO_QUESTION, HAS_MEDIA = skipped("no reply"), skipped("no turn by anyone else"), skipped(MEDIA)
UNANSWERED = changed("turns after the last reply left out")
OPTIONS = "chat_template_kwargs"

_PLACEHOLDER = re.compile(PLACEHOLDER)


def role_columns(features: datasets.Features) -> list[str]:
    """Beside `utterances`, a column named messages may hold anything, such as their number."""

    def has_roles(name: str) -> bool:
        item = getattr(features.get(name), "feature", features.get(name))
        return isinstance(item, datasets.Json) or (isinstance(item, dict) and "role" in item)

    if "messages" in features and (has_roles("messages") or "utterances" not in features):
        return ["messages"]
    return (
        ["prompt", "completion"] if {"prompt", "completion"} <= features.keys() and "utterances" not in features else []
    )


def talks_with_roles(batch: pa.Table, names: list[str], only_last: bool, systems: list[list[str]]) -> Iterator[Talk]:
    """`systems` are what was asked for, which opens each conversation's own system message."""
    is_cleaned = "is_response" in batch.column_names  # so that its placeholders are turnloom's
    columns = (read_objects(batch, name) for name in ("tools", "system", OPTIONS, *names))
    for row, (tools, system, options, *given) in enumerate(zip(*columns, strict=True)):
        try:
            messages = _messages(given[0], names[0]) if len(given) == 1 else _completed(*given)
            if system and isinstance(system, str) and not any(own["role"] in SYSTEM_ROLES for own in messages[:1]):
                messages.insert(0, {"role": "system", "content": system})
            if not isinstance(options := parsed(options) or {}, dict):
                raise RecordError("wrong type", f"{OPTIONS} must be an object")
            talk = talk_of(messages, systems[row], only_last, is_cleaned)
            yield (
                talk._replace(tools=tools_in(tools), options=json.dumps(options) if options else "")
                if tools or options
                else talk
            )
        except RecordError as error:
            refuse(batch, np.array([] if error.reason == MEDIA else [row]), str(error))
            yield Talk(fault=HAS_MEDIA)


def talk_of(messages: list[Message], system: Sequence[str], only_last: bool = False, is_cleaned: bool = False) -> Talk:
    turns, targets, first_question = list[Message](), dict[int, Sequence[Span]](), len(messages)
    if system and messages and messages[0]["role"] == "system":
        messages[0], system = messages[0] | {"content": "\n\n".join([*system, messages[0].get("content", "")])}, ()
    for message in messages:
        if message["role"] != "assistant":
            first_question = min(first_question, len(turns)) if message["role"] == "user" else first_question
            turns.append(message)
        elif CONTINUES in message and turns and turns[-1]["role"] == "assistant":
            _go_on(turns, targets, message)
        else:
            if message.get("weight") != 0 and (message.get("tool_calls") or has_words(message.get("content", ""))):
                targets[len(turns)] = placeholders(message.get("content", ""), is_cleaned)
            turns.append(_unmarked(message) if "weight" in message or CONTINUES in message else message)
    if not targets or first_question > max(targets):
        return Talk(turns, system=system, fault=NO_QUESTION if targets else NO_REPLY)
    targets = dict([targets.popitem()]) if only_last else targets
    return Talk(turns, targets, system=system, notes=[UNANSWERED] * (len(turns) > max(targets) + 1))


def has_words(text: str) -> bool:
    return bool(text.replace(NO_TEXT, "").strip())


def placeholders(text: str, is_cleaned: bool = True) -> Sequence[Span]:
    if not (is_cleaned or NO_TEXT in text):
        return ()
    return [found.span() for found in _PLACEHOLDER.finditer(text) if is_cleaned or found[0] == NO_TEXT]


def _go_on(turns: list[Message], targets: dict[int, Sequence[Span]], piece: Message) -> None:
    """Add a piece to the last reply. A reply that was only context so far is masked up to here."""
    at, start = len(turns) - 1, len(turns[-1].get("content", ""))
    turns[at] = join_replies(turns[at], _unmarked(piece))
    if piece.get("weight") != 0:
        targets.setdefault(at, [(-1, start)])
    elif at in targets:
        targets[at] = [*targets[at], (start, len(turns[at]["content"]))]


def _unmarked(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in ("weight", CONTINUES)}


def _messages(given: Any, name: str) -> list[Message]:
    if not isinstance(given := parsed(given), list):
        raise RecordError("not a list", f"{name} must be a list of objects with role and content")
    return plain_messages([own if type(own) is dict else parsed(own) for own in given])


def _completed(prompt: Any, completion: Any) -> list[Message]:
    """A prompt that ends in an assistant's words is a prefill."""
    if isinstance(parsed(prompt), str) and isinstance(completion, str):
        return [{"role": "user", "content": prompt}, {"role": "assistant", "content": completion}]
    context, answer = as_context(_messages(prompt, "prompt")), _messages(completion, "completion")
    if context and answer and not context[-1].get("tool_calls"):
        answer[0] = answer[0] | {CONTINUES: True} if answer[0]["role"] == "assistant" else answer[0]
    return context + answer
