"""From a record in any of the layouts to its messages and tools."""

import itertools
from typing import Any, NamedTuple

from turnloom._core.roles import (
    MEDIA,
    SYSTEM_ROLES,
    Message,
    by_speaker,
    calls_in,
    function_of,
    parsed,
    tools_in,
    without_parts,
)
from turnloom.builders._readers.values import as_list, as_text, field, plain_name, shown
from turnloom.errors import RecordError

_LISTS = ("messages", "conversations", "conversation", "dialog", "dialogue", "utterances", "turns", "chat")
_SPEAKER = ("role", "from", "speaker", "caller", "author", "user", "name")
_TEXT = ("content", "value", "text", "utterance", "message")
_ROLES = {
    **dict.fromkeys(["user", "human", "prompter"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "ai", "functioncall"], "assistant"),
    **dict.fromkeys(["tool", "observation", "function", "functionresponse"], "tool"),
    **{role: role for role in (*SYSTEM_ROLES, "ipython")},
}


class Conversation(NamedTuple):
    """`turns` are speakers and texts, for a record whose speakers are not roles."""

    messages: list[Message]
    tools: list[Any]
    turns: list[tuple[str, str]]


def conversation_of(record: Any) -> Conversation:
    if not isinstance(record, dict):  # a bare list may be a conversation, or one speaker and text
        raise RecordError("wrong type", f'put the turns under a key, as in {{"messages": [...]}}, not {shown(record)}')
    if any(field(record, key, default=None) for key in ("images", "image", "audios", "audio", "videos", "video")):
        raise RecordError(MEDIA, "the record has an image or audio, and only text is read")
    items = [parsed(item) if _is_stored_message(item) else item for item in _items(record)]
    if not items:
        raise RecordError("no turns", "the conversation has no turns")
    speakers = [_speaker(item, at) for at, item in enumerate(items)]
    roles = _roles(speakers)
    turns = []
    if all(roles):
        messages = [
            _message(item, str(role), speaker) for item, role, speaker in zip(items, roles, speakers, strict=True)
        ]
    elif "assistant" in roles or "tool" in roles:
        known = "system, user, assistant, tool, or ShareGPT's human, gpt, function_call, observation"
        raise RecordError("unknown role", f"the role {shown(speakers[roles.index(None)])} is not one of {known}")
    else:
        turns = list(zip(speakers, map(_plain_text, items), strict=True))
        messages = _from_turns(turns)
    if (system := field(record, "system", "system_prompt", default=None)) and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": as_text(system, "system")})
    tools = tools_in(field(record, "tools", "functions", default=None))
    wrapped = [tool if "function" in tool else {"type": "function", "function": function_of(tool)} for tool in tools]
    return Conversation(messages, wrapped, turns)


def _roles(speakers: list[str]) -> list[str | None]:
    """Where only the user or only the assistant is known, a single other name, such as `agent`, is the other one."""
    roles = [_ROLES.get(plain_name(speaker)) for speaker in speakers]
    others = {plain_name(speaker) for speaker, role in zip(speakers, roles, strict=True) if role is None}
    missing = {"user", "assistant"}.difference(roles)
    return [role or min(missing) for role in roles] if len(others) == len(missing) == 1 else roles


def _items(record: dict[str, Any]) -> list[Any]:
    lists = [found for key in _LISTS if isinstance(found := parsed(field(record, key, default=None)), list)]
    if lists:
        return _with_response(lists[0], field(record, "response", "completion", default=None))
    if (completion := field(record, "completion", default=None)) is not None:
        return [*_listed(field(record, "prompt"), "user"), *_listed(completion, "assistant")]
    if field(record, "instruction", default=None) is not None:
        return _from_alpaca(record)
    others = [value for value in record.values() if isinstance(value, list) and len(value) > 1 and _is_turn(value[0])]
    # Beside an answer, the list is a context in some other corpus's format.
    if len(others) == 1 and field(record, "answer", "response", default=None) is None:
        return others[0]
    wanted = "messages, conversations, prompt and completion, instruction and output, or one list of turns"
    raise RecordError("missing field", f"a record needs {wanted}, and this has {shown(list(record))}")


def _with_response(items: list[Any], response: Any) -> list[Any]:
    """A response may stand beside the turns that lead to it."""
    if not (items and isinstance(response, str)):
        return items
    if isinstance(items[-1], str) and not _is_stored_message(items[-1]):
        return [*items, response]
    is_open = _ROLES.get(plain_name(_speaker(parsed(items[-1]), 0))) in ("user", "tool")
    return [*items, {"role": "assistant", "content": response}] if is_open else items


def _from_alpaca(record: dict[str, Any]) -> list[Message]:
    texts = []
    for pair in as_list(field(record, "history", default=None) or [], "history"):
        if len(as_list(pair, "each entry of history")) != 2:
            raise RecordError("wrong type", f"history holds pairs of a question and its answer, not {shown(pair)}")
        texts += pair
    asked = [field(record, "instruction"), field(record, "input", "context", default=None) or ""]
    texts += ["\n".join(filter(None, (as_text(text, "instruction") for text in asked)))]
    texts += [field(record, "output", "response")]
    roles = itertools.cycle(["user", "assistant"])
    return [{"role": role, "content": as_text(text, "a turn")} for text, role in zip(texts, roles, strict=False)]


def _listed(value: Any, role: str) -> list[Any]:
    return value if isinstance(value, list) else [{"role": role, "content": as_text(value, "prompt or completion")}]


def _is_turn(item: Any) -> bool:
    return isinstance(item, str) or (isinstance(item, dict) and field(item, *_TEXT, default=None) is not None)


def _is_stored_message(item: Any) -> bool:
    """Parquet and Arrow hold a `datasets.Json` value as its text."""
    return isinstance(item, str) and item.startswith("{") and '"role"' in item


def _speaker(item: Any, at: int) -> str:
    """With no speakers, two people take turns."""
    found = item[0] if isinstance(item, list) and item else None
    if isinstance(item, dict):
        found = field(item, *_SPEAKER, default=None)
    return str(at % 2) if found is None else as_text(found, "a speaker").strip()


def _plain_text(item: Any) -> str:
    if isinstance(item, list) and len(item) == 2:
        return as_text(item[1], "a turn")
    return as_text(field(item, *_TEXT) if isinstance(item, dict) else item, "a turn")


def speaker_numbers(turns: list[tuple[str, str]]) -> list[int]:
    """From 1, in the order in which they first speak."""
    people: dict[str, int] = {}
    return [people.setdefault(speaker, len(people) + 1) for speaker, _ in turns]


def _from_turns(turns: list[tuple[str, str]]) -> list[Message]:
    numbers = speaker_numbers(turns)
    runs = itertools.groupby(by_speaker([text.strip() for _, text in turns], numbers), key=lambda turn: turn[0])
    return [{"role": role, "content": "\n".join(text for _, text in run)} for role, run in runs]


def _message(item: Any, role: str, written_role: str) -> Message:
    if not isinstance(item, dict):
        return {"role": role, "content": _plain_text(item)}
    content, calls = field(item, *_TEXT, default=None), field(item, "tool_calls", "function_call", default=None)
    if plain_name(written_role) == "functioncall":
        content, calls = None, content
    elif content is None and not calls and not any(plain_name(key) in _TEXT for key in item):
        raise RecordError("missing field", f"content is missing from {shown(item)}")
    # A name is that of a tool, unless the speaker was found under it.
    known = {*_SPEAKER[:-1], *_TEXT, "toolcalls", "functioncall"}
    others = {key: value for key, value in item.items() if plain_name(key) not in known}
    message = {"role": role, "content": "" if content is None else content, **others}
    return without_parts(message | ({"tool_calls": calls_in(calls)} if calls else {}))
