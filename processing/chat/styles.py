"""The styles that write messages for other trainers, and no tokens."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import datasets

from turnloom._core.columns import Column
from turnloom._core.ragged import Ragged
from turnloom._core.roles import NO_TEXT, SYSTEM_ROLES, Message, is_only_text
from turnloom.processing.chat.fitting import Fitted, Row
from turnloom.processing.chat.talks import Shown, Talk, shown_of, up_to, whole
from turnloom.processing.chat.template import Span
from turnloom.processing.chat.with_roles import OPTIONS, role_columns
from turnloom.processing.conversations.examples import as_context
from turnloom.processing.conversations.stretches import has_stretches
from turnloom.processing.toolkit.objects import write_objects

_ONLY_TEXT = dict.fromkeys(["role", "content"], datasets.Value("string"))


def text_columns(style: str, features: datasets.Features) -> list[Column]:
    """Messages with more than a role and a text differ in their keys, and so are JSON."""
    names = ["messages"] if style == "messages" else ["prompt", "completion"]
    has_more = any(getattr(features[name], "feature", None) != _ONLY_TEXT for name in role_columns(features))
    has_tools = "tools" in features and bool(role_columns(features))
    is_json = has_more or has_tools or (style == "messages" and has_stretches(features.arrow_schema))
    columns = [Column(name, "objects" if is_json else "messages") for name in names + ["tools"] * has_tools]
    return columns + [Column(OPTIONS, "kept", feature='{"_type": "Json"}')] * (OPTIONS in features)


def unfitted(talks: Sequence[Talk]) -> Fitted:
    """With no tokenizer, nothing is cut."""
    rows = []
    for number, talk in enumerate(talks):
        excerpt, own = None if talk.fault else whole(talk), list[Row]()
        while excerpt:
            own.append(Row(number, excerpt, shown := shown_of(talk, excerpt), set()))
            excerpt = up_to(talk, excerpt, shown.left) if shown.left else None
        rows += own[::-1]
    return Fitted(rows, Ragged.from_lists([]), Ragged.from_lists([]), Counter(), {})


def text_rows(
    given: list[Row], talks: Sequence[Talk], columns: list[Column], empty: int
) -> tuple[list[Row], dict[str, Any]]:
    """The rows that these become, and their columns, with some `empty` rows at the end."""
    rows, values = list[Row](), list[dict[str, Any]]()
    for row in given:
        talk = talks[row.talk]
        if columns[0].name == "messages":
            rows.append(row)
            values.append({"messages": weighted(row.shown, not talk.people), "tools": talk.tools})
            continue
        for number, (at, prompt, reply) in enumerate(prompts_and_completions(row.shown, not talk.people)):
            rows.append(row._replace(shown=row.shown._replace(replies={at: ()}), notes=set() if number else row.notes))
            values.append({"prompt": prompt, "completion": [reply], "tools": talk.tools})
    found = {}
    for column in columns:
        if column.name == OPTIONS:
            options = [json.loads(talks[row.talk].options or "{}") for row in rows]
            found[OPTIONS] = write_objects(options + [{}] * empty, column)
        else:
            found[column.name] = write_objects([own[column.name] for own in values] + [[]] * empty, column)
    return rows, found


def weighted(shown: Shown, has_prefills: bool) -> list[Message]:
    """With OpenAI's mark on the replies that are only context. A prefill is such a reply."""
    messages = []
    for at, message in enumerate(shown.messages):
        if at in shown.replies:
            prefill, reply = _apart_from_prefill(message, shown.replies[at] if has_prefills else ())
            messages += [*prefill, reply]
        else:
            messages += as_context([message])
    return messages


def prompts_and_completions(shown: Shown, has_prefills: bool) -> Iterator[tuple[int, list[Message], Message]]:
    """Each reply that carries the loss, with its place. The prompt starts with a question, and roles alternate."""
    prompt: list[Message] = []
    for at, message in enumerate(shown.messages):
        role, last = message["role"], prompt[-1] if prompt else {"role": "system"}
        if role == "assistant" and last["role"] in SYSTEM_ROLES:
            continue
        if at in shown.replies:
            prefill, reply = _apart_from_prefill(message, shown.replies[at] if has_prefills else ())
            if NO_TEXT in reply.get("content", ""):
                reply = reply | {"content": reply["content"].rpartition(f"{NO_TEXT}\n")[2]}
            yield at, [*prompt, *prefill], reply  # TRL continues a prompt's last message, and does not train on it
        if role == last["role"] and prompt and role != "tool" and is_only_text(message) and is_only_text(last):
            prompt[-1] = last | {"content": f"{last.get('content', '')}\n{message.get('content', '')}"}
        else:
            prompt.append(message)


def _apart_from_prefill(reply: Message, masks: Sequence[Span]) -> tuple[list[Message], Message]:
    """Text has no other way to keep the loss off a part of a reply."""
    end = 0
    for first, last in masks if masks and masks[0][0] < 0 else ():
        end = last if first <= end else end
    if not end:
        return [], reply
    content = reply["content"]
    return [{"role": "assistant", "content": content[:end], "weight": 0}], reply | {"content": content[end:]}
