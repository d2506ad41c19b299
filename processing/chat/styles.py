"""The styles that write messages for TRL, and no tokens."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from turnloom._core.json_columns import safely_spelled
from turnloom._core.roles import NO_TEXT, SYSTEM_ROLES, Message, is_only_text, json_text
from turnloom.processing.chat.talks import Chosen

_PLAIN = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))


def prompts_and_completions(chosen: Chosen) -> Iterator[tuple[list[Message], list[Message]]]:
    """One pair for each reply that carries the loss. The prompt starts with a question, and roles alternate."""
    shown = chosen.shown or chosen.messages
    for at in chosen.leads:
        at += len(shown) - len(chosen.messages)  # a system message may have moved into the first question
        prompt: list[Message] = []
        for message in shown[: at + 1]:
            role, last = message["role"], prompt[-1] if prompt else {"role": "system"}
            if role == "assistant" and last["role"] in SYSTEM_ROLES:
                continue
            is_prefill = message is shown[at] and last.get("weight") == 0  # which TRL continues, and does not train on
            are_texts = is_only_text(message) and is_only_text(last)
            if role == last["role"] and prompt and role != "tool" and are_texts and not is_prefill:
                prompt[-1] = last | {"content": f"{last.get('content', '')}\n{message.get('content', '')}"}
            else:
                prompt.append(message)
        if prompt and prompt[-1]["role"] == "assistant":
            reply = prompt.pop()
            said = reply.get("content", "").rpartition(f"{NO_TEXT}\n")[2]
            yield prompt, [reply | {"content": said}]


def messages_column(rows: Sequence[Sequence[Any]], as_json: bool) -> pa.Array:
    if as_json:
        texts = [[safely_spelled(json_text(item)) for item in row] for row in rows]
        return pa.array(texts, pa.list_(pa.string()))
    return pa.array([[{"content": ""} | message for message in row] for row in rows], _PLAIN)
