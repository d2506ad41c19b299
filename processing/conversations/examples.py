"""The rows of one conversation, whichever file or table it came from."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from json.encoder import encode_basestring as quoted
from typing import Any, TypeAlias

import xxhash

from turnloom._core.json_columns import safely_spelled
from turnloom._core.roles import Message, by_speaker, is_two_texts, json_text, turns_in

Turn: TypeAlias = tuple[str, str]  # a speaker and a text

CONTEXT_TURNS = 64  # each reply's row holds its context again, so rows would grow with the square of a long dialogue


def model_row(messages: Sequence[Message]) -> dict[str, Any] | None:
    """The one row of a conversation with a model. Its turns end with the last reply, and with none there is no row."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    if not replies:
        return None
    last = next((at for at in reversed(replies) if messages[at].get("weight") != 0), replies[-1])
    return turn_columns(turns_in(messages[: last + 1])) | {"messages": stored(messages)}


def reply_rows(
    turns: Sequence[Turn], responders: Collection[str], system: Sequence[Message] = (), most: int = CONTEXT_TURNS
) -> Iterator[tuple[range, dict[str, Any]]]:
    """A row for each reply of a recorded dialogue, with the places of its turns. Turns in a row are one reply."""
    has_two_sides, stop = len({speaker for speaker, _ in turns}) <= 2, 0
    for speaker, run in itertools.groupby(turns, lambda turn: turn[0]):
        start, stop = stop, stop + len(list(run))
        if start and speaker in responders:
            first = max(min(stop - most, start - 1), 0)
            row = turn_columns(turns[first:stop], has_two_sides)
            yield range(first, stop), row | {"messages": stored([*system, *_messages(row)])}


def turn_columns(turns: Sequence[Turn], is_linked: bool = True) -> dict[str, Any]:
    """Among three people, nothing says who is spoken to."""
    names, texts = zip(*turns, strict=True) if turns else ((), ())
    return {"utterances": list(texts), **_cast(names, is_linked)}


@functools.lru_cache(maxsize=1024)
def _cast(names: tuple[str, ...], is_linked: bool) -> dict[str, tuple[int, ...]]:
    people: dict[str, int] = {}
    speakers = [people.setdefault(name, len(people) + 1) for name in names]
    reply_to = [-1] * len(names)
    for at in range(1, len(names) if is_linked else 0):
        reply_to[at] = at - 1 if speakers[at] != speakers[at - 1] else reply_to[at - 1]
    addressees = [speakers[parent] if parent >= 0 else -1 for parent in reply_to]
    return {"speakers": tuple(speakers), "addressees": tuple(addressees), "reply_to": tuple(reply_to)}


def thread_of(texts: Sequence[str]) -> int:
    """The rows of a dialogue share it, so that they stay in one split and are not each other's false responses."""
    return xxhash.xxh3_64_intdigest("\0".join(texts).encode(errors="replace")) >> 1


def as_context(messages: Sequence[Message]) -> list[Message]:
    """With OpenAI's mark for the replies that are not to be learned from."""
    return [message | {"weight": 0} if message["role"] == "assistant" else message for message in messages]


def stored(values: Sequence[Any]) -> list[str]:
    """Only numbers need a safe spelling, and most messages are two texts."""
    return [
        f'{{"role": {quoted(own["role"])}, "content": {quoted(own["content"])}}}'
        if is_two_texts(own)
        else safely_spelled(json_text(own))
        for own in values
    ]


def _messages(row: dict[str, Any]) -> list[Message]:
    """The earlier replies have rows of their own."""
    said = by_speaker([text.strip() for text in row["utterances"]], row["speakers"])
    runs = itertools.groupby(said, key=lambda turn: turn[0])
    *earlier, reply = ({"role": role, "content": "\n".join(text for _, text in run)} for role, run in runs)
    return [*as_context(earlier), reply]
