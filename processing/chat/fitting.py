"""From talks to rows of at most `max_length` tokens, which together have the loss on each reply once."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from turnloom._core.counts import changed, skipped, truncated
from turnloom._core.ragged import Ragged
from turnloom._core.roles import Message
from turnloom.processing.chat.rendering import RefusedError
from turnloom.processing.chat.shapes import Shaped
from turnloom.processing.chat.steps import REFUSED
from turnloom.processing.chat.talks import Shown, Talk, Window, shown_of, up_to, whole, with_system_in_question
from turnloom.processing.chat.template import ChatTemplate, Draft, LeftOutError, Templates
from turnloom.processing.chat.tokens import ChatTokens
from turnloom.processing.chat.windows import Planner, turn_sizes

TOO_LONG = skipped("too long even with one turn of context")
NO_OPENING = skipped("a reply before any question, which the chat template refuses")
OLDEST_DROPPED, KNOWLEDGE_DROPPED = truncated("oldest turns dropped"), truncated("knowledge dropped")
SYSTEM_MOVED = changed("system message put in the first question")


class Row(NamedTuple):
    """`talk` is its number in the batch, and `notes` the names of its counts."""

    talk: int
    window: Window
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
    """Without `parts_samples`, a conversation is cut for its length alone, as is right where others will render it."""

    def __init__(self, templates: Templates, tokens: ChatTokens, max_length: int, parts_samples: bool) -> None:
        self._templates, self._tokens, self._max_length = templates, tokens, max_length
        self._parts_samples = parts_samples

    def _template_of(self, talk: Talk) -> ChatTemplate:
        return self._templates.of(bool(talk.tools), talk.options)

    def fit(self, talks: Sequence[Talk]) -> Fitted:
        """Each round tokenizes a batch of windows. One that is too long, or has samples left over, gives the next."""
        rows, ids, labels = list[Row](), list[Ragged](), list[Ragged]()
        lost, faults = Counter[tuple[int, str]](), dict[int, tuple[str, str]]()
        talks = [talk if talk.fault else adapted(talk, self._template_of(talk)) for talk in talks]
        pending = [(number, whole(talk)) for number, talk in enumerate(talks) if not talk.fault]
        shaped: dict[int, Shaped] = {}
        while True:
            tried = list(self._tried(talks, pending, shaped, lost, faults))
            drafts = [each.draft for each in tried]
            tokens, pending = self._tokens.encode(drafts), []
            fits = tokens.ids.lengths <= self._max_length
            for at, ((number, window, _, _), draft, chains) in enumerate(tried):
                if fits[at]:
                    rows.append(tried[at].row)
                    pending += [(number, up_to(talks[number], window, chain)) for chain in chains[:-1]]
                else:
                    turns = [talks[number].turns[turn] for turn in window.turns]
                    sizes = turn_sizes(turns, draft.text, functools.partial(tokens.before, at))
                    for shorter in self._shorter(talks[number], window, chains, *sizes):
                        pending += [(number, shorter)] if shorter else []
                        lost[number, TOO_LONG] += shorter is None
            kept = np.flatnonzero(fits)
            ids.append(tokens.ids.take(kept))
            labels.append(tokens.labels(drafts).take(kept))
            if not pending:
                break
        order = sorted(range(len(rows)), key=lambda at: (rows[at].talk, rows[at].window.turns[-1]))
        chosen = np.array([at for at in order if rows[at].talk not in faults], np.int64)
        lost = Counter({key: number for key, number in lost.items() if number and key[0] not in faults})
        all_ids, all_labels = Ragged.stack(ids).take(chosen), Ragged.stack(labels).take(chosen)
        return Fitted([rows[at] for at in chosen], all_ids, all_labels, lost, faults)

    def _tried(
        self,
        talks: Sequence[Talk],
        pending: list[tuple[int, Window]],
        shaped: dict[int, Shaped],
        lost: Counter[tuple[int, str]],
        faults: dict[int, tuple[str, str]],
    ) -> Iterator[_Tried]:
        """`shaped` keeps each turn of a talk with roles, by its identity, for the later rows that repeat it."""
        for number, given in pending:
            talk, template = talks[number], self._template_of(talks[number])
            window = opened(talk, given, template)
            lost[number, NO_OPENING] += len(given.targets) - len(window.targets)
            if not window.targets or number in faults:
                continue
            shown, is_moved = shown_to(template, talk, window)
            if talk.people or talk.system or is_moved:
                messages = list(map(template.shaped, shown.messages))
            else:
                messages = [
                    shaped.get(id(own)) or shaped.setdefault(id(own), template.shaped(own)) for own in shown.messages
                ]
            try:
                draft, chains, notes = template.draft(messages, talk.tools, shown.replies)
            except LeftOutError as error:
                faults[number] = (error.args[0], "")
                continue
            except RefusedError as error:
                faults[number] = (REFUSED, error.cause)
                continue
            chains = [[turn for at in chain for turn in shown.targets[at]] for chain in chains]
            if not self._parts_samples:
                chains = [[turn for chain in chains for turn in chain]]
            elif len(chains) > 1:
                shown = shown._replace(
                    replies={at: shown.replies[at] for at in list(shown.replies)[-len(draft.spans) :]}
                )
            notes.update([SYSTEM_MOVED] * (is_moved and not talk.people), _what_is_cut(talk, window))
            yield _Tried(Row(number, window, shown, notes), draft, [list(shown.left)] * bool(shown.left) + chains)

    def _shorter(
        self, talk: Talk, window: Window, chains: list[list[int]], sizes: list[int], hidden: list[int]
    ) -> Iterator[Window | None]:
        """None for each reply that fits no row. The oldest turns go first, and then the knowledge."""
        planner, parts = (
            Planner(talk, window, sizes, hidden, self._max_length),
            len(talk.knowledge) + bool(talk.contexts),
        )
        for shorter, is_hopeless in (found for chain in chains for found in planner.windows(chain)):
            if is_hopeless and not parts:
                yield None
            elif len(shorter.turns) < len(window.turns):
                yield shorter
            else:
                yield shorter._replace(dropped=window.dropped + 1) if window.dropped < parts else None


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


def opened(talk: Talk, window: Window, template: ChatTemplate) -> Window:
    """Less the replies before the first question, if the template wants none there."""
    if template.traits.takes_assistant_first:
        return window
    first = next((at for at, turn in enumerate(window.turns) if talk.turns[turn]["role"] == "user"), len(window.turns))
    early = {turn for turn in window.turns[:first] if talk.turns[turn]["role"] not in ("system", "developer")}
    if not early:
        return window
    turns, targets = ([turn for turn in own if turn not in early] for own in (window.turns, window.targets))
    return window._replace(turns=turns, targets=targets)


def shown_to(template: ChatTemplate, talk: Talk, window: Window) -> tuple[Shown, bool]:
    """And whether the system message was moved. A user's own is moved only if there is no other way to render it."""
    shown, traits = shown_of(talk, window), template.traits
    is_unwanted = not traits.shows_system if talk.people else traits.refuses_system
    is_moved = is_unwanted and shown.messages[0]["role"] == "system"
    return with_system_in_question(shown) if is_moved else shown, is_moved


def _what_is_cut(talk: Talk, window: Window) -> list[str]:
    """Each reply of a stretch has its own context, however many turns came before the row."""
    if talk.contexts:
        return [OLDEST_DROPPED] * (window.dropped > 0)
    return [OLDEST_DROPPED] * (len(window.turns) <= window.turns[-1]) + [KNOWLEDGE_DROPPED] * (window.dropped > 0)
