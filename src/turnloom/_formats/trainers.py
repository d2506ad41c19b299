"""Conversations as others read them: OpenAI's fine-tuning examples, which MLX takes too, and LLaMA-Factory's."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from turnloom._core.roles import REASONING_KEYS, SYSTEM_ROLES, Message, function_of, json_text, parsed
from turnloom.processing.conversations.examples import as_context

DATASET_INFO = "dataset_info.json"
_SIDES = {"observation": "user"}
_TAGS = {
    **{f"{role}_tag": role for role in ("user", "assistant", "system", "observation")},
    "role_tag": "role",
    "content_tag": "content",
    "function_tag": "function_call",
}


def as_example(context: Sequence[Message], completion: Sequence[Message] | None = None) -> list[Message]:
    """With a completion, the replies before it have the weight 0."""
    if completion is not None:
        context = as_context(context)
    messages, open_calls, ids = list[Message](), list[str](), (f"call{number:05}" for number in itertools.count(1))
    for given in [*context, *(completion or ())]:
        message = dict(given)
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = [_call(call, ids) for call in calls]
            open_calls = [call["id"] for call in message["tool_calls"]]
        elif message["role"] == "tool":
            own = message.setdefault("tool_call_id", next(iter(open_calls), None) or next(ids))
            open_calls = [id for id in open_calls if id != own]
        # LLaMA-Factory passes over a conversation that does not start with a question.
        if message.get("weight") == 0 and not calls and all(own["role"] in SYSTEM_ROLES for own in messages):
            continue
        messages.append(message)
    return messages


def _call(call: Message, ids: Iterator[str]) -> Message:
    function = function_of(call)
    arguments = function.get("arguments", {})
    spelled = {"name": function["name"], "arguments": arguments if isinstance(arguments, str) else json_text(arguments)}
    return {"id": call.get("id") or next(ids), "type": "function", "function": spelled}


def needs_sharegpt(lines: Iterable[bytes]) -> bool:
    """Whether LLaMA-Factory would misread some of these examples, or pass over them."""
    examples = map(json.loads, lines)
    return any("tools" in own or _in_sharegpt(own["messages"]) != _bare(own["messages"]) for own in examples)


def in_sharegpt(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Its own reader of OpenAI's layout encodes a call's arguments twice, and adds words to the system message."""
    for example in map(json.loads, lines):
        tools = [function_of(tool) for tool in example.get("tools", ())]
        row = {"messages": _in_sharegpt(example["messages"]), "tools": json_text(tools) if tools else ""}
        yield json_text(row).encode() + b"\n"


def dataset_info(files: Mapping[str, str], converted: Iterable[str]) -> bytes:
    """What LLaMA-Factory's `dataset_dir` must hold, for a file of each name."""
    entries = {
        name: {
            "file_name": file,
            "formatting": "sharegpt",
            "columns": {"messages": "messages"} | ({"tools": "tools"} if name in converted else {}),
            "tags": _TAGS,
        }
        for name, file in files.items()
    }
    return json.dumps(entries, indent=2).encode() + b"\n"


def _bare(messages: Sequence[Message]) -> list[Message]:
    return [{"role": own["role"], "content": own.get("content")} for own in messages]


def _in_sharegpt(messages: Sequence[Message]) -> list[Message]:
    """Questions or results must alternate with replies or calls, so a run of one side is joined."""
    found: list[Message] = []
    for message in messages:
        role, text = _turn(message, is_opening=all(own["role"] == "system" for own in found))
        if (
            found
            and role != "function_call"
            and _SIDES.get(role, role) == _SIDES.get(found[-1]["role"], found[-1]["role"])
        ):
            found[-1]["content"] += "\n" * (role != "assistant") + text  # a reply goes on from its prefill
        else:
            found.append({"role": role, "content": text})
    return found


def _turn(message: Message, is_opening: bool) -> tuple[str, str]:
    role, text = message["role"], message.get("content", "")
    if role != "assistant":
        return "system" if role in SYSTEM_ROLES and is_opening else "observation" if role == "tool" else "user", text
    thought: Any = next(filter(None, map(message.get, REASONING_KEYS)), "")
    thought = f"<think>\n{thought}\n</think>\n\n" * bool(thought)
    calls = [
        function_of(call) | {"arguments": parsed(function_of(call)["arguments"])}
        for call in message.get("tool_calls", ())
    ]
    return ("function_call", thought + json_text(calls)) if calls else (role, thought + text)
