"""A conversation as the chat recipe holds it, and the messages that it becomes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from turnloom._core.roles import NO_TEXT, SYSTEM_ROLES, Message


class Talk(NamedTuple):
    """`turns` are the user's own messages if it `has_roles`, and else pairs of a role and a text.

    Attributes:
        questions: The turns at which it may start. Each is a user's, before the last reply.
        system: The parts of the system message, but for `knowledge`.
        fault: The name of the count under which it is skipped, or "".
    """

    turns: Sequence[Any]
    questions: Sequence[int]
    system: Sequence[str] = ()
    knowledge: Sequence[str] = ()
    tools: Sequence[Any] = ()
    has_roles: bool = False
    fault: str = ""
    notes: Sequence[str] = ()


class Chosen(NamedTuple):
    """`leads` names the replies that carry the loss, each with the number of its first characters that do not.

    `shown` are the messages as the template got them, where that is known.
    """

    messages: list[Message]
    leads: dict[int, int]
    shown: list[Message] | None = None


def labels_all(talk: Talk, train_on: str | None) -> bool:
    """A conversation with roles is one row, where a corpus without them has a row for each reply."""
    return talk.has_roles if train_on is None else train_on == "all"


def chosen_of(talk: Talk, start: int, dropped: int, takes_all: bool) -> Chosen:
    """From the turn `start` on, and without the last `dropped` passages of knowledge."""
    knowledge = list(filter(None, talk.knowledge[: len(talk.knowledge) - dropped]))
    system = [*talk.system, "\n".join(["Knowledge:", *knowledge])] if knowledge else talk.system
    messages = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    if talk.has_roles:
        messages += [turn for turn in talk.turns[:start] if turn["role"] in SYSTEM_ROLES]
        messages += talk.turns[start:]
        replies = [at for at, message in enumerate(messages) if is_target(message)]
        return Chosen(messages, dict.fromkeys(replies if takes_all else replies[-1:], 0))
    # Turns of one role in a row become one message, since many templates insist that roles alternate.
    leads: dict[int, int] = {}
    last_role, lead = "", 0
    for role, text in talk.turns[start:]:
        if role == last_role:
            lead = len(messages[-1]["content"]) + 1
            messages[-1]["content"] += f"\n{text}"
        else:
            last_role, lead = role, 0
            messages.append({"role": role, "content": text})
        if takes_all and role == "assistant":
            leads.setdefault(len(messages) - 1, lead)
            if text == NO_TEXT:  # so the loss starts again with the next turn, if there is one
                del leads[len(messages) - 1]
    return Chosen(messages, leads if takes_all else {len(messages) - 1: lead})


def is_target(message: Message) -> bool:
    """Whether it is a reply that has something to learn from. OpenAI's `weight` of 0 says that it has not."""
    if message["role"] != "assistant" or message.get("weight") == 0:
        return False
    lines = message.get("content", "").split("\n")
    return bool(message.get("tool_calls")) or (any(map(str.strip, lines)) and NO_TEXT not in lines)


def with_system_in_question(chosen: Chosen) -> Chosen:
    system, first, *others = chosen.messages
    if first["role"] != "user":
        return chosen._replace(messages=[system | {"role": "user"}, first, *others])
    joined = first | {"content": f"{system.get('content', '')}\n{first.get('content', '')}"}
    return Chosen([joined, *others], {at - 1: lead for at, lead in chosen.leads.items()})
