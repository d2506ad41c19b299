"""A conversation as a prompt and its answer, in messages with roles."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from turnloom.processing.toolkit import parents_of, per_turn, read_messages, read_objects, read_texts, reply_text

Message = dict[str, Any]

_MARKS = ("weight", "continues")  # of the loss, which a trainer of preferences has no use for
_POSITIONS = re.compile(r"(\d+):(\d+(?:-\d+)+)")  # the id of a row that was cut from a chat


class Answer(NamedTuple):
    """`rivals` is equal for the answers to one message. `fault` says why it can be in no pair."""

    prompt: list[Message]
    own: list[Message]
    rejected: list[Message]
    rivals: str = ""
    position: int = 0  # in its chat
    fault: str = ""
    has_roles: bool = False


def answers_in(batch: pa.Table) -> Iterator[Answer]:
    """With no `reply_to`, each turn answers the one before it."""
    texts, turns = read_texts(batch, "utterances", 1)
    said, speakers = pa.LargeListArray.from_arrays(turns.offsets, texts), per_turn(batch, "speakers", turns.lengths)
    parents = replace(turns, values=turns.places - 1)
    if "reply_to" in batch.column_names:
        parents = parents_of(batch, turns.lengths)
    people = zip(said.to_pylist(), speakers.to_lists(), parents.to_lists(), read_objects(batch, "id"), strict=True)
    roles = zip(read_messages(batch, "messages"), read_messages(batch, "rejected"), strict=True)
    for own, (messages, rejected) in zip(people, roles, strict=True):
        yield _with_roles(messages, rejected) if messages else _among_people(*own, rejected)


def _with_roles(messages: list[Message], rejected: list[Message]) -> Answer:
    """Beside a rejected answer, the chosen one is all that carries the loss. Any other follows the last question."""
    if rejected:
        replies = (at for at, own in enumerate(messages) if own["role"] == "assistant" and own.get("weight") != 0)
        start = next(replies, 0)
    else:
        start = max((at + 1 for at, own in enumerate(messages) if own["role"] == "user"), default=0)
    prompt, own, rejected = (list(map(_unmarked, part)) for part in (messages[:start], messages[start:], rejected))
    if rejected and rejected[0]["role"] != "assistant":
        return Answer([], [], [], fault="the two sides differ before the answer")
    while prompt and own and prompt[-1]["role"] == "assistant" and not prompt[-1].get("tool_calls"):
        said = prompt.pop().get("content", "")  # a prefill, which both answers go on with
        for answer in filter(None, (own, rejected)):
            answer[0]["content"] = said + answer[0].get("content", "")
    if not any(message["role"] == "user" for message in prompt):
        return Answer([], [], [], fault="no prompt")
    return Answer(prompt, own, rejected, repr(prompt), has_roles=True)


def _among_people(
    texts: list[str], speakers: list[int], parents: list[int], id: Any, rejected: list[Message]
) -> Answer:
    """The prompt is the path to the message that is answered. It shows no rival, and does not say who answers."""
    path, at = [], parents[-1] if parents else -1
    while at >= 0:
        path.append(at)
        at = parents[at]
    if not path or not reply_text(texts[path[0]]):
        return Answer([], [], [], fault="no prompt")
    people = list(dict.fromkeys(speakers[at] for at in reversed(path)))
    turns = [(people.index(speakers[at]), texts[at].strip()) for at in reversed(path)]
    if len(turns) % 2 and all(person == at % 2 for at, (person, _) in enumerate(turns)):
        prompt = [{"role": ("user", "assistant")[person], "content": text} for person, text in turns]
    else:
        prompt = [{"role": "user", "content": "\n".join(f"Speaker {person + 1}: {text}" for person, text in turns)}]
    own = [{"role": "assistant", "content": reply_text(texts[-1])}]
    # In a chat, two messages with one text are still two, and the rows of their replies may begin at different turns.
    if (found := _POSITIONS.fullmatch(str(id))) and len(places := found[2].split("-")) == len(texts):
        return Answer(prompt, own, rejected, f"{found[1]}:{places[path[0]]} {turns[-1][1]}", int(places[-1]))
    return Answer(prompt, own, rejected, repr(prompt))


def gist(answer: list[Message]) -> str:
    """Equal for answers that differ only in white space or in the ids of their calls. Empty if one says nothing."""
    said = [
        f"{reply_text(own.get('content', ''))} {own.get('reasoning_content', '')} "
        + " ".join(str(call.get("function", call)) for call in own.get("tool_calls", ()))
        for own in answer
    ]
    return " ".join(" ".join(said).split())


def _unmarked(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in _MARKS}
