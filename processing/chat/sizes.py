"""How many tokens each turn of a conversation takes, near enough to share the turns among rows."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from turnloom._core.ragged import Array
from turnloom._core.roles import REASONING_KEYS, SYSTEM_ROLES, Message, function_of
from turnloom.processing.chat.shapes import Shaped

_MARKUP = 2000  # characters that a template may put between two turns

TokensBefore = Callable[[list[int]], Array]  # for places in a text


class Sizes(NamedTuple):
    """`before` has the tokens before each turn and after the last, and `hidden` those of unshown reasoning."""

    before: list[int]
    hidden: list[int]


def measured(turns: Sequence[Message], text: str, tokens_before: TokensBefore) -> Sizes:
    """From where each turn's words stand in the rendered text."""
    places, hidden, place = [len(text)], [], len(text)
    for turn in reversed(turns):
        for call in reversed(turn.get("tool_calls", ())):
            place = max(text.rfind(function_of(call)["name"], 0, place), 0) or place
        reasoning, has_tags, content = turn.get("content", "").rpartition("</think>")
        if not has_tags and not turn.keys().isdisjoint(REASONING_KEYS):
            reasoning = str(next(filter(None, map(turn.get, REASONING_KEYS)), ""))
        if content := content.strip():
            found = text.rfind(content, max(place - 2 * len(content) - _MARKUP, 0), place)
            place = found if found >= 0 else max(place - len(content), 0)
        if reasoning := reasoning and reasoning.strip().removeprefix("<think>").strip():
            found = text.rfind(reasoning, max(place - len(reasoning) - _MARKUP, 0), place)
            place, reasoning = (found, "") if found >= 0 else (place, reasoning)
        places.append(place)
        hidden.append(len(reasoning))
    before = tokens_before(places[::-1]).tolist()
    return Sizes(before, [characters * before[-1] // len(text) for characters in reversed(hidden)])


def words_of(turn: Shaped) -> str:
    """What a turn without reasoning says, with none of the template's own text."""
    text: str = turn.message.get("content", "")
    for call in turn.message.get("tool_calls", ()):
        function = function_of(call)
        text += f" {function['name']} {function['arguments']}"
    return " " + text  # so that its words are spelled as most are, whose tokens are known


def extrapolated(turns: Sequence[Shaped], first: Sizes, words: Sequence[str], tokens_before: TokensBefore) -> Sizes:
    """From the measure of the first turns. Each later one has its words, and as much markup as those like it."""
    before = tokens_before([0, *itertools.accumulate(map(len, words))]).tolist()
    sizes = [after - start for start, after in itertools.pairwise(before)]
    kinds = [(turn.shape.role, len(turn.shape.calls)) for turn in turns]
    known = [after - start for start, after in itertools.pairwise(first.before)][:-1]  # the last has its own ending
    markups: dict[tuple[str, int], list[int]] = {}
    for kind, size, own in zip(kinds, known, sizes, strict=False):
        if kind[0] not in SYSTEM_ROLES:  # after which the tools may stand
            markups.setdefault(kind, []).append(size - own)
    means = {kind: math.ceil(statistics.fmean(found)) for kind, found in markups.items()}
    usual = min(means.values(), default=0)
    later = [size + means.get(kind, usual) for kind, size in zip(kinds[len(known) :], sizes[len(known) :], strict=True)]
    return Sizes(list(itertools.accumulate([first.before[0], *known, *later])), [0] * len(turns))
