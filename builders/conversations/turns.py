"""From a list of turns, however they are written, to messages with roles or to speakers and texts."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from turnloom._core.roles import Message, calls_in, parsed
from turnloom.builders._readers import layout_names as names
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.values import as_text, plain_name, shown
from turnloom.builders.conversations.providers import plain_items
from turnloom.errors import RecordError
from turnloom.processing.conversations.replies import USUAL_KEYS, plain_messages
from turnloom.processing.conversations.role_names import USUAL_ROLES, plain_speaker, roles_of

Item = dict[str, Any]  # a turn with `role`, which may be any speaker, and `content`

_CALLS = ("functioncall", "toolcall")
_NAME = re.compile(r"[^\s.,!?。？！]{1,30}( [^\s.,!?]{1,30}){0,2}")


def items_of(turns: Sequence[Any], speakers: Sequence[Any] | None = None) -> list[Item]:
    """With no speakers, two people take turns."""
    if speakers is None and all(map(_is_usual, turns)):
        return list(turns)
    turns = [parsed(turn) if isinstance(turn, str) and turn.startswith('{"role"') else turn for turn in turns]
    if speakers is not None:
        if len(speakers) != len(turns):
            raise RecordError("unequal lists", f"there are {len(speakers)} speakers for {len(turns)} turns")
        turns = [{"role": who, "content": text} for who, text in zip(speakers, turns, strict=True)]
    pairs = [turn for turn in turns if isinstance(turn, list)]
    if not all(is_name(pair[0]) for pair in pairs if pair):
        turns = [item for turn in turns for item in (exchange(turn) if isinstance(turn, list) else [turn])]
    items = [item for turn in turns for item in _items(turn)]
    for at, item in enumerate(items):
        item["role"] = str(at % 2 + 1) if item["role"] is None else as_text(item["role"], "a speaker").strip()
    return items


def _is_usual(turn: Any) -> bool:
    """Whether it is an item as it stands."""
    if type(turn) is not dict or type(turn.get("content")) is not str or str(turn.get("role")) not in USUAL_ROLES:
        return False
    return len(turn) == 2 or (
        USUAL_KEYS.issuperset(turn) and None not in turn.values() and bool(turn.get("tool_calls", True))
    )


def is_name(value: Any) -> bool:
    """A pair is a speaker and a text if it starts with one, and else a question and its answer."""
    return isinstance(value, int) or (isinstance(value, str) and bool(_NAME.fullmatch(value)))


def exchange(pair: Any) -> list[Item]:
    if not isinstance(pair, list) or len(pair) != 2:
        raise RecordError("wrong type", f"expected a pair of a question and its answer, not {shown(pair)}")
    said = zip(("user", "assistant"), pair, strict=True)
    return [{"role": role, "content": as_text(text, "a turn")} for role, text in said if text is not None]


def _items(turn: Any) -> Iterator[Item]:
    if isinstance(turn, list) and len(turn) == 2:
        yield {"role": turn[0], "content": as_text(turn[1], "a turn")}
    elif not isinstance(turn, dict):
        yield {"role": None, "content": as_text(turn, "a turn")}
    elif len(turn) == 2 and isinstance(turn.get("content"), str) and "role" in turn:
        yield {"role": turn["role"], "content": turn["content"]}
    else:
        yield from (item for plain in plain_items(turn) for item in _named_items(plain))


def _named_items(turn: dict[str, Any]) -> Iterator[Item]:
    fields = Fields(turn)
    if fields.get("replies"):
        raise RecordError("nested replies", "a turn has replies of its own, which --corpus messages reads as a tree")
    if fields.names.isdisjoint(("role", *names.TEXT)) and names.names_a_pair(fields.names):
        if system := fields.take("system"):
            yield {"role": "system", "content": system}
        question, answer = fields.take(*names.QUESTION), fields.take(*names.ANSWER)
        yield {"role": "user", "content": question}
        yield fields.left | {"role": "assistant", "content": answer}
        return
    speaker, content = fields.take(*names.SPEAKER), fields.take(*names.TEXT)
    if isinstance(speaker, dict):
        speaker = Fields(speaker).get("role", "name", "id")
    calls = fields.take("toolcalls", "functioncall")
    if content is None and not calls and not any(plain_name(key) in names.TEXT for key in turn):
        raise RecordError("missing field", f"content is missing from {shown(turn)}")
    own = {"role": speaker, "content": "" if content is None else content}
    yield own | fields.left | ({"tool_calls": calls} if calls else {})


def messages_of(items: Sequence[Item]) -> list[Message]:
    """Of a conversation with a model. Reasoning, words and calls that come as items of their own are one reply."""
    named, calls = list[Item](), set[int]()
    for item, role in zip(items, roles_of([item["role"] for item in items]), strict=True):
        if role is None:
            known = "system, user, assistant, tool, or ShareGPT's human, gpt, function_call, observation"
            raise RecordError("unknown role", f"the role {shown(item['role'])} is not one of {known}")
        if role != item["role"] and plain_speaker(item["role"]) in _CALLS:
            calls.add(len(named))
            named.append(item | {"role": role, "content": "", "tool_calls": calls_in(item["content"])})
        elif "tool_calls" in item:
            named.append(item | {"role": role, "tool_calls": calls_in(item["tool_calls"])})
        else:
            named.append(item if role == item["role"] else item | {"role": role})
    return plain_messages(named, calls)
