"""A conversation as a prompt and its answer, in messages with roles."""

import re
from typing import Any, NamedTuple

Message = dict[str, Any]

_MARKS = ("weight", "continues")  # of the loss, which a trainer of preferences has no use for
_POSITIONS = re.compile(r"(\d+):(\d+(?:-\d+)+)")  # the id of a row that was cut from a chat
_NO_TEXT = "[no text]"


class Answer(NamedTuple):
    """`rivals` is equal for the answers to one message. `fault` says why it can be in no pair."""

    prompt: list[Message]
    own: list[Message]
    rejected: list[Message]
    rivals: str = ""
    position: int = 0  # in its chat
    fault: str = ""


def with_roles(messages: list[Message], rejected: list[Message]) -> Answer:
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
    return Answer(prompt, own, rejected, repr(prompt))


def among_people(texts: list[str], speakers: list[int], parents: list[int] | None, id: Any) -> Answer:
    """The prompt is the path to the message that is answered. It shows no rival, and does not say who answers."""
    parents, path = parents or list(range(-1, len(texts) - 1)), list[int]()
    while (parent := parents[path[-1] if path else -1] if texts else -1) >= 0:
        path.append(parent)
    if not path or texts[path[0]].strip() in ("", _NO_TEXT):
        return Answer([], [], [], fault="no prompt")
    turns = [(speakers[at], texts[at].strip()) for at in reversed(path)]
    people = list(dict.fromkeys(speaker for speaker, _ in turns))
    if len(turns) % 2 and len(people) <= 2 and all(own == people[at % 2] for at, (own, _) in enumerate(turns)):
        prompt = [{"role": ("user", "assistant")[at % 2], "content": text} for at, (_, text) in enumerate(turns)]
    else:
        lines = (f"Speaker {people.index(speaker) + 1}: {text}" for speaker, text in turns)
        prompt = [{"role": "user", "content": "\n".join(lines)}]
    # In a chat, two messages with one text are still two, and the rows of their replies may begin at different turns.
    found = _POSITIONS.fullmatch(str(id))
    places = found[2].split("-") if found else []
    own = [{"role": "assistant", "content": texts[-1].strip()}]
    if found and len(places) == len(texts):
        return Answer(prompt, own, [], f"{found[1]}:{places[path[0]]} {turns[-1][1]}", int(places[-1]))
    return Answer(prompt, own, [], repr(prompt))


def gist(answer: list[Message]) -> str:
    """Equal for answers that differ only in white space or in the ids of their calls. Empty if one says nothing."""
    said = [
        f"{own.get('content', '').replace(_NO_TEXT, '')} {own.get('reasoning_content', '')} "
        + " ".join(str(call.get("function", call)) for call in own.get("tool_calls", ()))
        for own in answer
    ]
    return " ".join(" ".join(said).split())


def _unmarked(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in _MARKS}
