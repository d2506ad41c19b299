"""From a talk to the messages that a template gets, cut to fit."""

import bisect
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turnloom._core.counts import changed, skipped, truncated
from turnloom._core.ragged import Ragged
from turnloom.processing.chat.rendering import RefusedError
from turnloom.processing.chat.replies import NO_REASONING, Draft, LeftOutError
from turnloom.processing.chat.talks import Chosen, Talk, chosen_of, labels_all, with_system_in_question
from turnloom.processing.chat.template import ChatTemplate
from turnloom.processing.chat.tokens import ChatTokens, with_rows

REFUSED = skipped("the chat template refuses the conversation")
TOO_LONG = skipped("too long even with one turn of context")
OLDEST_DROPPED, KNOWLEDGE_DROPPED = truncated("oldest turns dropped"), truncated("knowledge dropped")
SYSTEM_MOVED = changed("system message put in the first question")


class Fitted(NamedTuple):
    """`chosen` is None for a talk that gives no row. `notes` are the names of its counts."""

    chosen: Chosen | None
    draft: Draft
    notes: Sequence[str]


def left_out(reason: str) -> Fitted:
    return Fitted(None, Draft("", ()), [reason])


class Fitter:
    def __init__(self, template: ChatTemplate, tokens: ChatTokens, max_length: int, train_on: str | None) -> None:
        self._template, self._tokens, self._max_length, self._train_on = template, tokens, max_length, train_on

    def fit(self, talks: Sequence[Talk]) -> tuple[list[Fitted], Ragged, Ragged]:
        """What became of each talk, and its ids and labels."""
        fitted = [left_out(talk.fault) if talk.fault else self._cut(talk, self._first(talk), 0) for talk in talks]
        ids, labels = self._tokens.encode([each.draft for each in fitted])
        too_long = np.flatnonzero(ids.lengths > self._max_length)
        if not len(too_long):
            return fitted, ids, labels
        for row in too_long.tolist():
            fitted[row] = self._shortened(talks[row])
        own_ids, own_labels = self._tokens.encode([fitted[row].draft for row in too_long])
        return fitted, with_rows(ids, too_long, own_ids), with_rows(labels, too_long, own_labels)

    def _first(self, talk: Talk) -> int:
        if self._template.traits.takes_assistant_first:
            return 0
        opening = talk.turns[: talk.questions[0]]
        return 0 if talk.has_roles and all(turn["role"] != "assistant" for turn in opening) else talk.questions[0]

    def _shortened(self, talk: Talk) -> Fitted:
        """The oldest exchanges go first, and then the knowledge. A cut is before a question, so calls keep results."""
        cuts = [(start, 0) for start in talk.questions if start > self._first(talk)]
        cuts += [(talk.questions[-1], dropped) for dropped in range(1, len(talk.knowledge) + 1)]
        cut = functools.cache(lambda at: self._cut(talk, *cuts[at]))

        def fits(at: int) -> bool:
            return len(self._tokens.encode([cut(at).draft])[0].values) <= self._max_length

        first = bisect.bisect_left(range(len(cuts)), True, key=fits)
        return cut(first) if first < len(cuts) else left_out(TOO_LONG)

    def _cut(self, talk: Talk, start: int, dropped: int, only_last: bool = False) -> Fitted:
        """From the turn `start` on, and without the last `dropped` passages of knowledge."""
        traits = self._template.traits
        chosen = chosen_of(talk, start, dropped, labels_all(talk, self._train_on) and not only_last)
        notes = [OLDEST_DROPPED] * (start > 0) + [KNOWLEDGE_DROPPED] * (dropped > 0)
        shown = chosen
        # A user's own system message is moved only where there is no other way to render it.
        is_unwanted = traits.refuses_system if talk.has_roles else not traits.shows_system
        if is_unwanted and chosen.messages[0]["role"] == "system":
            shown = with_system_in_question(chosen)
            notes += [SYSTEM_MOVED] * talk.has_roles
        try:
            draft = self._template.draft(shown.messages, talk.tools, shown.leads)
        except LeftOutError as error:
            return left_out(error.args[0])
        except RefusedError:
            if talk.has_roles:
                return left_out(REFUSED)
            raise
        is_stripped = NO_REASONING in draft.notes and self._template.knows_reasoning
        if self._train_on is None and is_stripped and len(chosen.leads) > 1:
            # The earlier replies have lost their reasoning, and would teach the model to answer with none.
            return self._cut(talk, start, dropped, only_last=True)
        return Fitted(chosen._replace(shown=shown.messages), draft, [*notes, *draft.notes])
