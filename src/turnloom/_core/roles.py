"""Messages with roles, as chat templates take them. Corpora make them and the chat recipe reads them."""

import contextlib
import json
import re
import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias

from turnloom.errors import RecordError

Message: TypeAlias = dict[str, Any]

NO_TEXT = "[no text]"  # stands for a picture or a deleted message that has replies
PLACEHOLDER = r"@user\b|\[(?:no text|url|email|phone|card|ip|secret)\]"  # what cleaning and redacting leave
NO_WORDS = rf"^\s*(?:(?:{PLACEHOLDER})[\s,.:]*)*$"  # matches a text that has nothing else
CONTINUES = "continues"  # the key of a message that is the rest of the reply before it, as after a prefill
MEDIA = "image or audio"
SYSTEM_ROLES = ("system", "developer")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_ADDRESS = re.compile(r"^(?:@user\b(?!['’])[\s,:]*)+")
_DEEPEST = 100
# What `json.dumps(ensure_ascii=False, default=str)` builds anew for each value, which takes longer than using it.
_encode = json.encoder.c_make_encoder(None, str, json.encoder.encode_basestring, None, ": ", ", ", False, False, True)  # type: ignore[attr-defined]


def by_speaker(texts: Sequence[str], people: Sequence[int]) -> list[tuple[str, str]]:
    """Roles and texts. The last speaker is the assistant. Where several others speak, each turn says who it is."""
    last, is_multi_party = people[-1] if people else 0, len(set(people)) > 2
    return [
        ("assistant", text)
        if person == last
        else ("user", f"Speaker {person}: {text}" if is_multi_party and text else text)
        for text, person in zip(texts, people, strict=True)
    ]


def without_address(text: str) -> str:
    """Less the mentions that open it, unless it has nothing else."""
    return _ADDRESS.sub("", text, 1) or text if text.startswith("@") else text


def reply_text(text: str) -> str:
    """What a model may learn to say of a `text`: no opening mention, and nothing if it has only placeholders."""
    return "" if re.match(NO_WORDS, text) else without_address(text.strip())


def without_parts(given: Any) -> Message:
    """A copy whose `content` is text. Parts with reasoning or calls go to their own keys, and nulls are dropped."""
    if not isinstance(given, dict) or not isinstance(given.get("role"), str):
        raise RecordError("not a message", f"a message is an object with role and content, not {reprlib.repr(given)}")
    message = {key: own for key, own in given.items() if own is not None} if None in given.values() else dict(given)
    content = message.get("content", "")
    if "audio" in message or message.get("images"):
        raise RecordError(MEDIA, "a message has an image or audio, and only text is read")
    if (
        isinstance(content, list)
        and all(map(_is_part, content))
        and (message["role"] != "tool" or _are_blocks(content))
    ):
        message["content"] = ""
        for part in content:
            _add_part(message, part)
    elif not isinstance(content, str):  # a tool's result, or a number
        message["content"] = json.dumps(content, ensure_ascii=False)
    calls = message.get("tool_calls", [])
    for call in calls if isinstance(calls, list) else [None]:
        if not isinstance(function_of(call).get("name"), str):
            raise RecordError("bad tool call", f"tool_calls is a list of calls with names, not {reprlib.repr(calls)}")
    return message


def is_two_texts(value: Any) -> bool:
    """Whether it is a message of a role and a text alone."""
    return type(value) is dict and len(value) == 2 and type(value.get("content")) is type(value.get("role")) is str


def is_only_text(message: Message) -> bool:
    """Whether it has a role and a text, and nothing else that a template would show."""
    return len(message) - ("weight" in message) == 2


def turns_in(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """Roles and texts, with the JSON of any tool calls. A system message is no turn: many conversations share one."""
    turns = []
    for message in messages:
        if message["role"] not in SYSTEM_ROLES:
            text = message.get("content", "")
            for call in message.get("tool_calls", ()):
                text += "\n" * bool(text) + json_text(function_of(call))
            turns.append((message["role"], text))
    return turns


def function_of(call: Any) -> dict[str, Any]:
    """The name and arguments of a call or a tool, which may be wrapped or not."""
    found = (call.get("function") or call) if isinstance(call, dict) else None
    return found if isinstance(found, dict) else {}


def calls_in(value: Any) -> list[dict[str, Any]]:
    """One call or several, as objects or as their JSON, in the form of `tool_calls`."""
    calls = []
    for call in found if isinstance(found := parsed(value), list) else [found]:
        function = function_of(call)
        if not isinstance(function.get("name"), str):
            raise RecordError(
                "bad tool call", f"a tool call is JSON with name and arguments, not {reprlib.repr(value)}"
            )
        arguments: Any = function.get("arguments") or function.get("parameters") or function.get("input") or {}
        arguments = {} if arguments == "null" else arguments
        plain = {"type": "function", "function": {"name": function["name"], "arguments": parsed(arguments)}}
        calls.append({"id": call["id"], **plain} if call.get("id") else plain)
    return calls


def tools_in(value: Any) -> list[Any]:
    """From a list, its JSON, or nothing."""
    tools = parsed(value) or []
    tools = [tools] if isinstance(tools, dict) else tools
    if not isinstance(tools, list) or not all(isinstance(parsed(tool), dict) for tool in tools):
        raise RecordError("bad tools", f"tools is a list of objects, or its JSON, not {reprlib.repr(value)}")
    return list(map(parsed, tools))


def json_text(value: Any) -> str:
    """As a message, a tool or a call is stored."""
    return "".join(_encode(value, 0))


def parsed(value: Any) -> Any:
    """What a text holds, if that is a JSON object or list of at most 100 levels. Anything else comes back as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            found = json.loads(value)
            if value.count("{") + value.count("[") <= _DEEPEST or not _is_too_deep(found):
                return found
    return value


def _is_too_deep(value: Any) -> bool:
    """For the templates and the steps that go through a value by recursion."""
    level = [value]
    for _ in range(_DEEPEST):
        inner = (own.values() if isinstance(own, dict) else own for own in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    return bool(level)


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("type"), str)


def _are_blocks(result: list[Any]) -> bool:
    """Whether a tool's list is parts of a message, and no data that happens to have a `type`."""
    own = {"type", "text", "value", "source", "image_url", "cache_control", "citations"}
    return bool(result) and all(_is_part(part) and own.issuperset(part) for part in result)


def _add_part(message: Message, part: dict[str, Any]) -> None:
    kind = part["type"]
    value = next((part[key] for key in ("text", "value", kind) if part.get(key) is not None), None)
    if kind in ("tool_call", "tool_use"):
        message["tool_calls"] = [*(message.get("tool_calls") or []), *calls_in(part if value is None else value)]
    elif kind == "redacted_thinking":
        return
    elif any(word in kind for word in ("image", "audio", "video", "file", "document")):
        raise RecordError(MEDIA, f"a message has a part of the type {kind!r}, and only text is read")
    elif isinstance(value, str) and kind in ("reasoning", "thinking"):
        message["reasoning_content"] = f"{message.get('reasoning_content', '')}{value}"
    elif isinstance(value, str) and kind in ("text", "input_text", "output_text", "refusal"):
        message["content"] += value
    else:
        raise RecordError("unknown part", f"the part {reprlib.repr(part)} is no text, reasoning or tool call")
