"""A chat as the assistant saw it: which of their messages answer something, after what, and in which stretch."""

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import codes_of, matches, replaced
from turnloom._core.ragged import Array, Ragged, gather, numbers, offsets_of, spans
from turnloom._core.roles import without_address
from turnloom._core.tables import NOTICE
from turnloom.processing.messages import neighbours
from turnloom.processing.messages.link import Link, parents_by
from turnloom.processing.messages.table import chat_numbers, has_text, is_kind, microseconds, topic_numbers

_HOUR = 3600e6
_LATE, _LATE_FOR_A_QUESTION = 6 * _HOUR, 48 * _HOUR  # after which a message opens a new conversation
_LONG_ENOUGH, _LONGEST = 50, 400  # turns from a stretch's first response, after which it ends at a pause, or at once
_WIDEST_GAP = 3  # contexts' worth of turns between two responses of a stretch
_LINKED_IN_A_FORUM = 0.9


def may_answer(messages: pa.Table, earlier: Array, later: Array, pause: float) -> Array:
    """Whether a message follows another soon enough to be taken for its answer, where no link says so."""
    times = microseconds(messages)
    gaps = np.nan_to_num(np.abs(times[later] - times[earlier]))
    is_soon, is_late = gaps <= max(pause, _LATE), np.flatnonzero((gaps > _LATE) & (gaps <= _LATE_FOR_A_QUESTION))
    is_soon[is_late] |= matches(messages["text"].take(earlier[is_late]), "[?？؟]")
    return np.asarray(is_soon)


def is_mostly_linked(messages: pa.Table, turns: Array, share: float) -> Array:
    """For each message, whether this share of its chat's turns have a given link."""
    chats = chat_numbers(messages)
    is_linked = parents_by(messages, Link.GIVEN)[turns] >= 0
    linked, total = (np.bincount(chats[turns], own, chats[-1] + 1) for own in (is_linked, None))
    return np.asarray(linked >= share * (total - 1))[chats]


def shown_media(messages: pa.Table, is_assistant: Array) -> Array:
    """Flags the pictures and the like that others sent."""
    is_sent = numbers(messages["speaker"].is_valid()) & ~is_kind(messages, NOTICE)
    return np.asarray(is_sent & ~has_text(messages) & ~is_assistant)


def answered_media(messages: pa.Table, is_assistant: Array, pause: float) -> Array:
    """Those of `shown_media` that come within a conversation, and just before a message of the assistant's."""
    is_said, is_shown = has_text(messages), shown_media(messages, is_assistant)
    line = neighbours.Timeline.of(is_said | is_shown, topic_numbers(messages), microseconds(messages))
    places = np.arange(len(line.rows))
    said = np.maximum.accumulate(np.where(is_said[line.rows] | line.opens_topic, places, 0))  # the latest with text
    at = np.flatnonzero(is_shown[line.rows[:-1]] & is_assistant[line.rows[1:]] & ~line.opens_topic[1:])
    media, earlier, found = line.rows[at], line.rows[said[at]], np.zeros(len(messages), bool)
    found[media] = (
        is_said[earlier]
        & may_answer(messages, earlier, media, pause)
        & may_answer(messages, media, line.rows[at + 1], pause)
    )
    return found


def without_leading_mentions(messages: pa.Table, is_assistant: Array) -> pa.Array:
    """The texts. A mention that opens one says whom it answers, and a name that was replaced there is its subject."""
    is_marked = is_assistant & matches(messages["raw_text"], r"^\s*(<?@|/?u/)")
    return replaced(messages["text"], is_marked, without_address)


class History:
    """The turns of `line` that lead up to each. Only those that are `allowed` are in this split."""

    def __init__(
        self, messages: pa.Table, line: neighbours.Timeline, parents: Array, is_allowed: Array, pause: float
    ) -> None:
        rows, before = line.rows, np.roll(line.rows, 1)
        self._rows, self._places = rows, np.zeros(len(messages), np.int64)
        self._places[rows] = np.arange(len(rows))
        # In a forum, the comment before is mostly of another branch, which nobody had open.
        is_aside = is_mostly_linked(messages, rows, _LINKED_IN_A_FORUM)[rows] & (parents[rows] != before)
        goes_on = ~line.opens_topic & is_allowed[before] & ~is_aside
        self._goes_on = goes_on & (may_answer(messages, before, rows, pause) | (parents[rows] == before))
        # They go back to a pause. The turn just before counts even after one if it is someone else's.
        speakers, after_pause = codes_of(messages["speaker"])[0], line.follows_pause(pause)
        sizes = neighbours.runs(rows, ~self._goes_on | after_pause).places + 1
        answers_late = self._goes_on & after_pause & (speakers[rows] != speakers[before])
        self._sizes = np.where(answers_late, np.roll(sizes, 1) + 1, sizes)
        self._speakers, self._is_own = speakers, speakers[rows] == speakers[before]

    def sizes(self, responses: Array) -> Array:
        """How many turns lead up to each, itself included."""
        return np.asarray(self._sizes[self._places[responses]])

    def turns(self, responses: Array, limit: int) -> Ragged:
        sizes = np.minimum(self.sizes(responses), limit)
        return gather(self._rows, self._places[responses] + 1 - sizes, sizes)

    def stretches(self, contexts: Ragged, limit: int) -> tuple[Ragged, Ragged]:
        """From the turns of each response's own row: the turns of each stretch, and the numbers of its responses.

        Where a stretch ends depends only on what came before, so that a longer export has the same ones.
        """
        responses = contexts.tail(1).values
        order = np.lexsort((self._places[responses], self._speakers[responses]))  # each assistant has their own
        places, is_another = self._places[responses][order], np.diff(self._speakers[responses][order], prepend=-2) != 0
        sessions, steps = np.cumsum(~self._goes_on)[places], np.diff(places, prepend=0)
        # A turn of their own with no loss, right after a response, would take the place of its stop token.
        runs_on = np.roll(np.append(self._is_own, False)[places + 1], 1) & (steps > 1)
        opens = (np.diff(sessions, prepend=-1) != 0) | (steps > _WIDEST_GAP * limit) | runs_on | is_another
        # Stretches that part at a pause share no turn, so that a split can put them on different sides.
        longest, start = np.where(self._sizes[places] <= steps, _LONG_ENOUGH, _LONGEST).tolist(), 0
        for at, place in enumerate(places.tolist()):
            if opens[at] or place - start >= longest[at]:
                opens[at], start = True, place
        members = neighbours.runs(order, opens)
        firsts, lasts = places[members.offsets[:-1]], places[members.offsets[1:] - 1]
        between = Ragged.from_lengths(self._rows[spans(firsts, lasts + 1 - firsts)], lasts + 1 - firsts)
        needed = Ragged.join(contexts, self.turns(responses, limit)).take(order).merge(members.offsets)
        return _distinct(Ragged.join(between, needed)), members


def filled_up(chosen: Ragged, recent: Ragged, limit: int) -> Ragged:
    """Each row of `chosen` with as many of the latest `recent` turns as the limit leaves room for, in order."""
    size = max(chosen.values.max(initial=0), recent.values.max(initial=0)) + 1
    is_new = ~np.isin(recent.rows * size + recent.values, chosen.rows * size + chosen.values)
    new = recent.only(is_new)
    return _distinct(Ragged.join(chosen, new.tail(limit - chosen.lengths)))


def places_in(stretches: Ragged, members: Ragged, contexts: Ragged) -> Ragged:
    """For each response, in the order of the stretches, where the turns of its own row stand in its stretch."""
    own, size = contexts.take(members.values), stretches.values.max() + 1
    owners = members.rows[own.rows]
    found = (stretches.rows * size + stretches.values).searchsorted(owners * size + own.values)
    return Ragged((found - stretches.offsets[owners]).astype(np.int32), own.offsets)


def _distinct(rows: Ragged) -> Ragged:
    """Each row sorted, and with no value twice."""
    size = rows.values.max(initial=0) + 1
    owners, values = np.divmod(np.unique(rows.rows * size + rows.values), size)
    return Ragged(values, offsets_of(np.bincount(owners, minlength=len(rows))))
