"""Changing a talk as little as lets a template render it."""

from turnloom._core.roles import SYSTEM_ROLES, Message
from turnloom.processing.chat.talks import Excerpt, Shown, Talk, shown_of
from turnloom.processing.chat.template import ChatTemplate


def adapted(talk: Talk, template: ChatTemplate) -> Talk:
    """A developer's message is the system message, where the template has no such role."""
    if template.traits.knows_developer or "developer" not in [turn["role"] for turn in talk.turns]:
        return talk
    turns: list[Message] = [turn | {"role": "system"} if turn["role"] == "developer" else turn for turn in talk.turns]
    joined = next((at for at, turn in enumerate(turns) if turn["role"] != "system"), len(turns)) - 1
    if joined > 0:
        turns[: joined + 1] = [
            turns[0] | {"content": "\n\n".join(own.get("content", "") for own in turns[: joined + 1])}
        ]
    return talk._replace(turns=turns, targets={at - max(joined, 0): own for at, own in talk.targets.items()})


def opened(talk: Talk, excerpt: Excerpt, template: ChatTemplate) -> Excerpt:
    """Less the replies before the first question, or less the loss on them, as far as the template needs."""
    traits, early = template.traits, set()
    for turn in () if traits.takes_assistant_first and traits.prompts_greeting else excerpt.turns:
        if talk.turns[turn]["role"] == "user":
            break
        early |= set() if talk.turns[turn]["role"] in SYSTEM_ROLES else {turn}
    if not early:
        return excerpt
    turns = excerpt.turns if traits.takes_assistant_first else [turn for turn in excerpt.turns if turn not in early]
    return excerpt._replace(turns=turns, targets=[turn for turn in excerpt.targets if turn not in early])


def shown_to(template: ChatTemplate, talk: Talk, excerpt: Excerpt) -> tuple[Shown, bool]:
    """And whether the system message was moved. A user's own is moved only if there is no other way to render it."""
    shown, traits = shown_of(talk, excerpt), template.traits
    is_unwanted = not traits.shows_system if talk.people else traits.refuses_system
    is_moved = is_unwanted and shown.messages[0]["role"] == "system"
    return _with_system_in_question(shown) if is_moved else shown, is_moved


def _with_system_in_question(shown: Shown) -> Shown:
    system, first, *others = shown.messages
    if first["role"] != "user":
        return shown._replace(messages=[system | {"role": "user"}, first, *others])
    joined = first | {"content": f"{system.get('content', '')}\n{first.get('content', '')}"}
    replies, targets = shown.replies.items(), shown.targets.items()
    return Shown(
        [joined, *others], {at - 1: own for at, own in replies}, {at - 1: own for at, own in targets}, shown.left
    )
