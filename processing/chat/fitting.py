"""From talks to rows of at most `max_length` tokens, which together have the loss on each reply once."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from turnloom._core.counts import changed, skipped, truncated
from turnloom._core.ragged import Ragged
from turnloom.processing.chat.adapting import adapted, opened, shown_to
from turnloom.processing.chat.excerpts import Planner
from turnloom.processing.chat.layouts import REFUSED
from turnloom.processing.chat.rendering import RefusedError
from turnloom.processing.chat.shapes import Shaped
from turnloom.processing.chat.sizes import Sizes, extrapolated, measured, words_of
from turnloom.processing.chat.talks import Excerpt, Shown, Talk, up_to, whole
from turnloom.processing.chat.template import Draft, LeftOutError, Templates
from turnloom.processing.chat.tokens import ChatTokens, Tokens

TOO_LONG = skipped("too long even with one turn of context")
NO_OPENING = skipped("a reply before any question, which the chat template refuses")
OLDEST_DROPPED, KNOWLEDGE_DROPPED = truncated("oldest turns dropped"), truncated("knowledge dropped")
SYSTEM_MOVED = changed("system message put in the first question")

_MEASURED_REPLIES = 3


class Row(NamedTuple):
    """`talk` is its number in the batch, and `notes` the names of its counts."""

    talk: int
    excerpt: Excerpt
    shown: Shown
    notes: set[str]


class Fitted(NamedTuple):
    """`lost` counts, by talk and reason, the replies that are in no row. `faults` has the talks that give no row."""

    rows: list[Row]
    ids: Ragged
    labels: Ragged
    lost: Counter[tuple[int, str]]
    faults: dict[int, tuple[str, str]]  # the name of the count, and what the template said


class _Tried(NamedTuple):
    row: Row
    draft: Draft
    chains: list[list[int]]  # of turns. The draft labels the last.


class Fitter:
    """Fits one batch of talks. Each round tokenizes some excerpts, and those that are too long give the next round's.

    Without `parts_samples`, a conversation is cut for its length alone, as is right where others will render it.
    """

    def __init__(
        self,
        talks: Sequence[Talk],
        templates: Templates,
        tokens: ChatTokens,
        max_length: int,
        parts_samples: bool = True,
    ) -> None:
        self._tokens, self._max_length, self._parts_samples = tokens, max_length, parts_samples
        self._templates = {
            at: templates.of(bool(own.tools), own.options) for at, own in enumerate(talks) if not own.fault
        }
        self._talks = {at: adapted(talks[at], template) for at, template in self._templates.items()}
        self._lost, self._faults = Counter[tuple[int, str]](), dict[int, tuple[str, str]]()
        self._shaped: dict[int, list[Shaped]] = {}  # the turns of talks with roles, which later rows repeat

    def fit(self) -> Fitted:
        rows, ids, labels = list[Row](), [Ragged.from_lists([])], [Ragged.from_lists([])]
        pending = self._first_excerpts()
        while pending:
            tried = [found for number, excerpt in pending if (found := self._tried(number, excerpt))]
            drafts = [each.draft for each in tried]
            tokens, pending = self._tokens.encode(drafts), []
            fits = tokens.ids.lengths <= self._max_length
            for at, ((number, excerpt, _, _), _, chains) in enumerate(tried):
                if fits[at]:
                    rows.append(tried[at].row)
                    pending += [(number, up_to(self._talks[number], excerpt, chain)) for chain in chains[:-1]]
                else:
                    pending += self._shorter(number, excerpt, chains, self._measured(tried[at], tokens, at))
            ids.append(tokens.ids.take(np.flatnonzero(fits)))
            labels.append(tokens.labels(drafts).take(np.flatnonzero(fits)))
        order = sorted(range(len(rows)), key=lambda at: (rows[at].talk, rows[at].excerpt.turns[-1]))
        chosen = np.array([at for at in order if rows[at].talk not in self._faults], np.int64)
        lost = Counter({key: number for key, number in self._lost.items() if key[0] not in self._faults})
        all_ids, all_labels = Ragged.stack(ids).take(chosen), Ragged.stack(labels).take(chosen)
        return Fitted([rows[at] for at in chosen], all_ids, all_labels, lost, self._faults)

    def _first_excerpts(self) -> list[tuple[int, Excerpt]]:
        """Each whole talk. One that is surely too long is shared out at once, by the measure of its first replies."""
        excerpts = {number: self._opened(number, whole(talk)) for number, talk in self._talks.items()}
        excerpts = {number: excerpt for number, excerpt in excerpts.items() if excerpt.targets}
        starts = [
            self._tried(number, up_to(self._talks[number], excerpt, excerpt.targets[:_MEASURED_REPLIES]))
            for number, excerpt in excerpts.items()
            if len(excerpt.targets) > 3 * _MEASURED_REPLIES and self._is_long(number)
        ]
        tried = [own for own in starts if own and len(own.chains) == 1]
        turns = [[self._turns(own.row.talk)[at] for at in excerpts[own.row.talk].turns] for own in tried]
        words = [list(map(words_of, own)) for own in turns]
        tokens = self._tokens.encode([*(own.draft for own in tried), *(Draft("".join(own)) for own in words)])
        shared: list[tuple[int, Excerpt]] = []
        for at, own in enumerate(tried):
            number, counter = own.row.talk, functools.partial(tokens.before, len(tried) + at)
            sizes = extrapolated(turns[at], self._measured(own, tokens, at), words[at], counter)
            if sizes.before[-1] > 1.2 * self._max_length:
                excerpt = excerpts.pop(number)
                shared += self._shorter(number, excerpt, [list(excerpt.targets)], sizes)
        return [*excerpts.items(), *shared]

    def _is_long(self, number: int) -> bool:
        """And has no reasoning, of which only a rendering tells how much is shown."""
        talk = self._talks[number]
        if talk.people or sum([len(turn.get("content", "")) for turn in talk.turns]) < 4 * self._max_length:
            return False
        return not any(turn.shape.reasoning or len(turn.shape.content or ()) > 1 for turn in self._turns(number))

    def _turns(self, number: int) -> list[Shaped]:
        if number not in self._shaped:
            self._shaped[number] = list(map(self._templates[number].shaped, self._talks[number].turns))
        return self._shaped[number]

    def _opened(self, number: int, given: Excerpt) -> Excerpt:
        excerpt = opened(self._talks[number], given, self._templates[number])
        if len(excerpt.targets) < len(given.targets):
            self._lost[number, NO_OPENING] += len(given.targets) - len(excerpt.targets)
        return excerpt

    def _tried(self, number: int, given: Excerpt) -> _Tried | None:
        talk, template, excerpt = self._talks[number], self._templates[number], self._opened(number, given)
        if not excerpt.targets or number in self._faults:
            return None
        shown, is_moved = shown_to(template, talk, excerpt)
        if talk.people or talk.system or is_moved:
            messages = list(map(template.shaped, shown.messages))
        else:
            messages = list(map(self._turns(number).__getitem__, excerpt.turns))
        try:
            draft, chains, notes = template.draft(messages, talk.tools, shown.replies)
        except (LeftOutError, RefusedError) as error:
            self._faults[number] = (REFUSED, error.cause) if isinstance(error, RefusedError) else (error.args[0], "")
            return None
        chains = [[turn for at in chain for turn in shown.targets[at]] for chain in chains]
        if not self._parts_samples:
            chains = [[turn for chain in chains for turn in chain]]
        elif len(chains) > 1:
            shown = shown._replace(replies={at: shown.replies[at] for at in list(shown.replies)[-len(draft.spans) :]})
        notes.update([SYSTEM_MOVED] * (is_moved and not talk.people), _what_is_cut(talk, excerpt))
        return _Tried(Row(number, excerpt, shown, notes), draft, [list(shown.left)] * bool(shown.left) + chains)

    def _measured(self, tried: _Tried, tokens: Tokens, at: int) -> Sizes:
        turns = [self._talks[tried.row.talk].turns[turn] for turn in tried.row.excerpt.turns]
        return measured(turns, tried.draft.text, functools.partial(tokens.before, at))

    def _shorter(
        self, number: int, excerpt: Excerpt, chains: list[list[int]], sizes: Sizes
    ) -> Iterator[tuple[int, Excerpt]]:
        """The oldest turns go first, and then the knowledge."""
        talk = self._talks[number]
        planner, parts = Planner(talk, excerpt, sizes, self._max_length), len(talk.knowledge) + bool(talk.contexts)
        for shorter, is_hopeless in (found for chain in chains for found in planner.excerpts(chain)):
            if len(shorter.turns) < len(excerpt.turns) and (parts or not is_hopeless):
                yield number, shorter
            elif excerpt.dropped < parts:
                yield number, shorter._replace(dropped=excerpt.dropped + 1)
            else:
                self._lost[number, TOO_LONG] += 1


def _what_is_cut(talk: Talk, excerpt: Excerpt) -> list[str]:
    """Each reply of a stretch has its own context, however many turns came before the row."""
    if talk.contexts:
        return [OLDEST_DROPPED] * (excerpt.dropped > 0)
    return [OLDEST_DROPPED] * (len(excerpt.turns) <= excerpt.turns[-1]) + [KNOWLEDGE_DROPPED] * (excerpt.dropped > 0)
