"""A conversation as the chat recipe holds it, and the messages that some of its turns become."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from turnloom._core.roles import Message
from turnloom.processing.chat.template import Span

_QUOTED = 300  # characters


class Talk(NamedTuple):
    """A conversation with the replies to learn.

    Attributes:
        turns: The user's own messages. Among `people`, each is a role and a text.
        targets: The turns that are replies to learn, each with the characters of its text that carry no loss.
        people: Each turn's speaker, where the conversation has no roles.
        answered: For a reply, the turn that it answers.
        contexts: In a stretch of a chat, for each target the turns that its row must have.
        system: The parts of the system message, but for `knowledge`.
        options: The template's variables for this conversation, as JSON.
        fault: The name of the count under which it is skipped, or "".
        lost: Those of its other replies that are skipped.
    """

    turns: Sequence[Message] = ()
    targets: Mapping[int, Sequence[Span]] = {}
    people: Sequence[int] = ()
    answered: Mapping[int, int] = {}
    contexts: Mapping[int, Sequence[int]] = {}
    system: Sequence[str] = ()
    knowledge: Sequence[str] = ()
    tools: Sequence[Any] = ()
    options: str = ""
    fault: str = ""
    notes: Sequence[str] = ()
    lost: Sequence[str] = ()


class Excerpt(NamedTuple):
    """The turns of one row, which end in the last of its `targets`. It lacks the last `dropped` passages.

    In a stretch, `dropped` leaves out the context that would be quoted.
    """

    turns: Sequence[int]
    targets: Sequence[int]
    dropped: int = 0


class Shown(NamedTuple):
    """The messages of an excerpt.

    Attributes:
        replies: The messages that carry the loss, each with its characters that do not.
        targets: For each of those, the turns that it holds.
        left: The excerpt's earlier targets, whose own samples would have other messages.
    """

    messages: list[Message]
    replies: dict[int, Sequence[Span]]
    targets: dict[int, list[int]]
    left: Sequence[int] = ()


def whole(talk: Talk) -> Excerpt:
    return up_to(talk, Excerpt(range(len(talk.turns)), ()), list(talk.targets))


def up_to(talk: Talk, excerpt: Excerpt, targets: Sequence[int]) -> Excerpt:
    """The part of an excerpt that these need. In a stretch, it starts with the context of the first."""
    turns = excerpt.turns[: excerpt.turns.index(targets[-1]) + 1]
    if talk.contexts:
        turns = [turn for turn in turns if turn >= targets[0] or turn in talk.contexts[targets[0]]]
    return Excerpt(turns, targets, excerpt.dropped)


def shown_of(talk: Talk, excerpt: Excerpt) -> Shown:
    knowledge = list(filter(None, talk.knowledge[: len(talk.knowledge) - excerpt.dropped]))
    system = [*talk.system, "\n".join(["Knowledge:", *knowledge])] if knowledge else talk.system
    messages = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    if talk.people:
        return _among_people(talk, excerpt, messages)
    wanted = set(excerpt.targets)
    targets = {at: [turn] for at, turn in enumerate(excerpt.turns, len(messages)) if turn in wanted}
    messages += map(talk.turns.__getitem__, excerpt.turns)
    return Shown(messages, {at: talk.targets[turn] for at, (turn,) in targets.items()}, targets)


def _lines(talk: Talk, excerpt: Excerpt) -> Iterator[tuple[int, int, int | None]]:
    """Each as the turn that it belongs to, the one that it shows, and the most characters of that.

    Before a reply come quotes: of the context that the row lacks so far, and of the turn answered unless that is last.
    """
    shown, last, wanted = set(excerpt.turns), -1, set(excerpt.targets)
    for turn in excerpt.turns:
        answered = talk.answered.get(turn)
        context = talk.contexts.get(turn, ()) if turn in wanted and not excerpt.dropped else ()
        for last in sorted((own for own in context if own not in shown), key=lambda own: own == answered):
            shown.add(last)
            yield turn, last, None
        if answered is not None and answered != last and (turn in wanted or answered in shown):
            yield turn, answered, _QUOTED
        yield turn, turn, None
        last = turn


def _among_people(talk: Talk, excerpt: Excerpt, messages: list[Message]) -> Shown:
    """Turns of one role in a row become one message, since many templates insist that roles alternate."""
    listed = list(_lines(talk, excerpt))
    numbers = {person: at for at, person in enumerate(dict.fromkeys(talk.people[own] for _, own, _ in listed), 1)}
    third = next((turn for turn, own, _ in listed if numbers[talk.people[own]] > 2), None)
    if len(excerpt.turns) > excerpt.turns[-1]:  # nothing is left out, so the source's own numbers hold
        numbers = {person: person for person in numbers}
    # A sample is left behind if it has no third person yet, or if its reply would run on into a turn with no loss.
    last_left, wanted, lines = third or -1, set(excerpt.targets), list[tuple[str, str, int]]()
    for turn, own, most in listed:
        role, text = talk.turns[own]["role"], talk.turns[own]["content"]
        text = f"{text[:most]}…" if most and len(text) > most else text
        text = f"Speaker {numbers[talk.people[own]]}: {text}" if third is not None and role == "user" else text
        if own == turn and role == "assistant" and turn not in wanted and lines and lines[-1][2] in wanted:
            last_left = max(last_left, turn)
        lines.append((role, text, turn) if own == turn else ("user", f"> {text}", -1))
    left = [turn for turn in excerpt.targets if turn < last_left]
    wanted.difference_update(left)
    masks: dict[int, list[Span]] = {}
    targets: dict[int, list[int]] = {}
    for role, text, turn in lines:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += "\n"
        else:
            messages.append({"role": role, "content": ""})
        at, start = len(messages) - 1, len(messages[-1]["content"])
        messages[-1]["content"] += text
        if turn in wanted:
            masks.setdefault(at, [(-1, start)] * (start > 0))
            masks[at] += [(start + first, start + last) for first, last in talk.targets[turn]]
            targets.setdefault(at, []).append(turn)
    return Shown(messages, dict(masks), targets, left)
