"""Sharing the replies of a conversation that is too long among several rows.

Sizes are estimates. A row that is still too long is shared out again.
"""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence

from turnloom._core.roles import SYSTEM_ROLES
from turnloom.processing.chat.sizes import Sizes
from turnloom.processing.chat.talks import Excerpt, Talk

_RECENT = 0.25  # of a row, for the steps before its first reply. They get more if the replies leave room.
_OPENING = 0.5  # of a row, at most, for the conversation's first exchange
_LOOSE = 1.5  # how far an estimate may be too high


class Planner:
    """Works on places in one excerpt's turns."""

    def __init__(self, talk: Talk, excerpt: Excerpt, sizes: Sizes, max_length: int) -> None:
        self._talk, self._excerpt, self._sizes, self._max_length = talk, excerpt, sizes.before, max_length
        self._hidden = [0, *itertools.accumulate(sizes.hidden)]
        self._places = {turn: at for at, turn in enumerate(excerpt.turns)}
        self._roles = roles = [talk.turns[turn]["role"] for turn in excerpt.turns]
        self._systems = [at for at, role in enumerate(roles) if role in SYSTEM_ROLES]
        self._leading = [at for number, at in enumerate(self._systems) if at == number]
        # A row goes on from a question, or from a step of an agent, which brings the request that it serves.
        self._requests: dict[int, Sequence[int]] = {}
        request: list[int] = []
        for at, (before, role) in enumerate(zip(["", *roles], roles, strict=False)):
            if role == "user":
                request, self._requests[at] = [*request, at] if before == "user" and not talk.people else [at], ()
            elif role == "assistant" and request and before not in ("user", "assistant", *SYSTEM_ROLES):
                self._requests[at] = request
        self._starts = list(self._requests)
        self._opening = self._first_exchange()

    def excerpts(self, chain: Sequence[int]) -> Iterator[tuple[Excerpt, bool]]:
        """Rows for replies that may share one, each with whether it is so far too long that it need not be tried."""
        targets = [self._places[turn] for turn in chain]
        self._first, done = targets[0], 0
        while done < len(targets):
            start, extra = self._context(targets[done])
            size = functools.partial(self._size, start, extra=extra)
            stop = bisect.bisect_right(targets, self._max_length, done + 1, key=size)
            end = targets[stop - 1]
            if not self._talk.contexts:
                start, extra = self._widened(start, end, extra, self._max_length)
            turns = [
                self._excerpt.turns[at] for at in [*sorted(at for at in extra if at < start), *range(start, end + 1)]
            ]
            is_hopeless = self._size(start, end, extra) > _LOOSE * self._max_length + 100
            yield Excerpt(turns, chain[done:stop], self._excerpt.dropped), is_hopeless
            done = stop

    def _context(self, target: int) -> tuple[int, set[int]]:
        """Where a row starts whose first reply this is, and the earlier turns that it has too."""
        number = bisect.bisect_left(self._starts, target) - 1
        start = self._starts[number] if number >= 0 else 0
        extra = self._brought(start)
        if self._talk.contexts:
            for at in [
                self._places.get(turn, start) for turn in reversed(self._talk.contexts[self._excerpt.turns[target]])
            ]:
                extra |= {at} if self._size(start, target, extra | {at}) <= self._max_length else set()
            return start, extra
        opening = {at for at in self._opening if at < start}
        size, with_opening = self._size(start, target, extra), self._size(start, target, extra | opening)
        if with_opening <= self._max_length and with_opening - size <= _OPENING * self._max_length:
            extra, size = extra | opening, with_opening
        room = _RECENT * self._max_length - (self._sizes[target] - self._sizes[start])
        return self._widened(start, target, extra, min(size + room, self._max_length))

    def _widened(self, start: int, end: int, extra: set[int], limit: float) -> tuple[int, set[int]]:
        """With as many earlier steps as fit."""
        opening = set(self._opening) if extra.issuperset(at for at in self._opening if at < start) else set()
        for number in range(bisect.bisect_left(self._starts, start), -1, -1):
            earlier = self._starts[number - 1] if number else 0
            more = self._brought(earlier) | opening
            if self._size(earlier, end, more) > limit:
                break
            start, extra = earlier, more
        return start, extra

    def _brought(self, start: int) -> set[int]:
        """The opening system messages, the latest other one, and the request."""
        before = bisect.bisect_left(self._systems, start)
        return {*self._leading, *self._systems[max(before - 1, 0) : before], *self._requests.get(start, ())}

    def _first_exchange(self) -> list[int]:
        """The first request, which is the task where results come as a user's turns, and the answer to it."""
        if self._talk.people or not self._starts:
            return []
        first = self._starts[0]
        if any(turn["role"] == "user" for turn in self._talk.turns[: self._excerpt.turns[first]]):
            return []  # this excerpt has lost it already
        reply = next((at for at in range(first, len(self._roles)) if self._roles[at] != "user"), first)
        end = next((at for at in self._starts if at > reply and self._roles[at] == "user"), 0)
        answer = self._talk.turns[self._excerpt.turns[end - 1]]
        is_answer = end > 0 and answer["role"] == "assistant" and not answer.get("tool_calls")
        return [*range(first, reply), *[end - 1] * is_answer] if end else []

    def _size(self, start: int, end: int, extra: set[int]) -> int:
        sizes = self._sizes
        size = sizes[0] + sizes[end + 1] - sizes[start] + sum([sizes[at + 1] - sizes[at] for at in extra if at < start])
        return size + self._hidden[end + 1] - self._hidden[max(start, self._first)]
