"""Which messages end a row, which turns come before each, and to which thread and split they belong."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import flags
from turnloom._core.ragged import Array, Ragged, gather, numbers
from turnloom.processing.messages import neighbours
from turnloom.processing.messages.link import Link
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.responses import Reason
from turnloom.processing.messages.stretches import History, answered_media, filled_up, may_answer
from turnloom.processing.messages.table import any_in_group, chat_numbers, has_text, microseconds, topic_numbers
from turnloom.processing.messages.threads import Threads, first_rows
from turnloom.processing.messages.trees import Trees, are_linked, pruned

_TURNS, _TURNS_IN_LOG_ORDER = 7, 41
_LOG_THREAD = 1000  # turns of a log that go to one split together


def contexts_of(messages: pa.Table, options: CutOptions, split: str) -> "Contexts":
    return (_InLogOrder if options.log_order else _OfAnAssistant if options.assistant else _OfReplies)(
        messages, options, split
    )


class Contexts:
    """`parents` are the links that rows show."""

    def __init__(self, messages: pa.Table, options: CutOptions, split: str) -> None:
        self._messages, self._options, self._pause = messages, options, options.pause_seconds * 1e6
        usual = _TURNS_IN_LOG_ORDER if options.log_order else _TURNS
        self.limit, self._links = min(options.max_turns or usual, len(messages) + 1), numbers(messages["link"])
        self.parents = pruned(numbers(messages["parent_row"]), has_text(messages))
        self._hints, self.parted_links = numbers(messages["hint"]), 0
        self.is_turn = has_text(messages) | are_linked(self.parents)
        if options.assistant:
            self.is_turn |= answered_media(messages, flags(messages["is_assistant"]), self._pause)
        groups = chat_numbers(messages) if options.log_order else topic_numbers(messages)
        self._line = neighbours.Timeline.of(self.is_turn, groups, microseconds(messages))
        self.threads, self.is_ours = Threads(messages, self._firsts()), self.is_turn
        if shares := options.shares():
            splits = self.threads.splits(shares)
            self.is_ours = self.is_turn & (splits == list(shares).index(split))
            is_parted = (self.parents >= 0) & (splits[self.parents] != splits) & (self._links != Link.GIVEN)
            self.parents, self.parted_links = np.where(is_parted, -1, self.parents), int(is_parted.sum())
            self._hints = np.where(splits[self._hints] == splits, self._hints, -1)

    @property
    def is_wanted(self) -> Array:
        """Flags the messages that would end a row each, if nothing spoke against them."""
        raise NotImplementedError

    def ends(self, is_response: Array, reasons: Array) -> Array:
        """The rows of the messages that end a row each, in order. It notes in `reasons` why others do not."""
        raise NotImplementedError

    def turns(self, ends: Array) -> Ragged:
        raise NotImplementedError

    def _firsts(self) -> Array:
        """The row of the first message of each one's thread."""
        raise NotImplementedError

    @cached_property
    def history(self) -> History:
        return History(self._messages, self._line, self.parents, self.is_ours, self._pause)

    def _roots(self, inferred: Array) -> Array:
        return first_rows(np.where(self._links == Link.GIVEN, self.parents, -1), inferred)


class _OfReplies(Contexts):
    """A reply comes after the part of its tree that leads to it. In a dialogue, it comes after the turns before it."""

    def ends(self, is_response: Array, reasons: Array) -> Array:
        self._window_stops, self._window_sizes = np.zeros((2, len(is_response)), np.int64)
        if self._options.linked_only is False:
            self._trim_windows(reasons)
        return np.flatnonzero(is_response | (self._window_sizes * self.is_ours > 1))

    def turns(self, ends: Array) -> Ragged:
        is_reply, is_in_order = self.parents[ends] >= 0, self._is_in_order[ends]
        in_trees, in_order, others = ends[is_reply & ~is_in_order], ends[is_reply & is_in_order], ends[~is_reply]
        parts = [self._trees.around(in_trees, self.limit)]
        if len(in_order):
            parents = Ragged.from_lengths(self.parents[in_order], np.ones(len(in_order), np.int64))
            needed = filled_up(parents, self._trees.around(in_order, self.limit), self.limit + 1)
            parts.append(filled_up(needed, self.history.turns(in_order, self.limit), self.limit))
        if len(others):
            sizes = self._window_sizes[others]
            parts.append(gather(self._windows.values, self._window_stops[others] - sizes, sizes))
        return Ragged.stack(parts).take(np.argsort(np.concatenate([in_trees, in_order, others])))

    @property
    def is_wanted(self) -> Array:
        return np.asarray(self.parents >= 0)

    def _firsts(self) -> Array:
        line, inferred = self._line, np.where(self.parents >= 0, self.parents, self._hints)
        at = np.flatnonzero(self._is_in_order[line.rows] & ~line.opens_topic)
        rows, before = line.rows[at], line.rows[at - 1]
        inferred[rows] = np.where(may_answer(self._messages, before, rows, self._pause), before, inferred[rows])
        firsts = self._roots(inferred)
        if self._options.linked_only is False:
            windows = self._windows
            firsts[windows.values] = windows.values[windows.offsets[windows.rows]]
        return firsts

    @cached_property
    def _follows_order(self) -> Array:
        return np.isin(self._links, (Link.ADDRESSEE, Link.NEXT_TURN))

    @cached_property
    def _is_in_order(self) -> Array:
        """Flags the topics that have a link which rests on the order of their turns."""
        return any_in_group(topic_numbers(self._messages), self._follows_order)

    @cached_property
    def _trees(self) -> Trees:
        return Trees(np.where(self._follows_order, -1, self.parents), self._hints)

    @cached_property
    def _windows(self) -> Ragged:
        return neighbours.windows(self._line, are_linked(self.parents), self.limit, self._pause)

    def _trim_windows(self, reasons: Array) -> None:
        """Each loses its last turns that may not be responses. The message that then ends it notes its end and size."""
        windows, objections = self._windows, numbers(self._messages["objection"])
        rows, kept = windows.values, np.zeros(len(windows), np.int64)
        np.maximum.at(kept, windows.rows, (windows.places + 1) * (objections[rows] == 0))
        is_trimmed = windows.places >= kept[windows.rows]
        reasons[rows] = np.where(is_trimmed, objections[rows], Reason.ALONE * (kept[windows.rows] == 1))
        ends = (windows.offsets[:-1] + kept)[kept > 1]
        self._window_stops[rows[ends - 1]], self._window_sizes[rows[ends - 1]] = ends, kept[kept > 1]


class _OfAnAssistant(Contexts):
    """Whatever they said comes after the turns that they saw last, and after those that its link leads to."""

    @property
    def is_wanted(self) -> Array:
        return self.is_turn

    def ends(self, is_response: Array, reasons: Array) -> Array:
        ends = np.flatnonzero(is_response)
        is_reply, has_context = self.parents[ends] >= 0, self.history.sizes(ends) > 1
        reasons[ends[~is_reply]] = np.where(has_context[~is_reply], Reason.UNLINKED, Reason.OPENS)
        return np.asarray(ends[is_reply | (has_context & (not self._options.linked_only))])

    def turns(self, ends: Array) -> Ragged:
        linked = self._trees.around(ends, self.limit)
        return filled_up(linked, self.history.turns(ends, self.limit), self.limit)

    def _firsts(self) -> Array:
        firsts, rows = self._roots(self.parents), self._line.rows
        is_loose = ~are_linked(self.parents)[rows]
        firsts[rows[is_loose]] = neighbours.thread_starts(self._line, self._pause)[is_loose]
        return firsts

    @cached_property
    def _trees(self) -> Trees:
        return Trees(self.parents, self._hints)


class _InLogOrder(Contexts):
    """A message comes after those just before it, whatever they answer, also if it is known to start a thread."""

    @property
    def is_wanted(self) -> Array:
        linked_only, starts = self._options.linked_only, flags(self._messages["starts_thread"])
        return np.asarray((self.parents >= 0) | (starts if linked_only is None else not linked_only))

    def ends(self, is_response: Array, reasons: Array) -> Array:
        line, (self._places, self._sizes) = self._line, np.zeros((2, len(is_response)), np.int64)
        runs = neighbours.runs(line.rows, line.opens_topic | ~np.roll(self.is_ours[line.rows], 1))
        self._places[line.rows], self._sizes[line.rows] = (
            np.arange(len(line.rows)),
            np.minimum(runs.places + 1, self.limit),
        )
        is_far = (self.parents >= 0) & (self._places - self._places[self.parents] >= self._sizes)
        reasons[is_response] = np.where(is_far[is_response], Reason.FAR, Reason.OPENS)
        return np.flatnonzero(is_response & ~is_far & (self._sizes > 1))

    def turns(self, ends: Array) -> Ragged:
        return gather(self._line.rows, self._places[ends] + 1 - self._sizes[ends], self._sizes[ends])

    def _firsts(self) -> Array:
        firsts = np.arange(len(self._messages))
        firsts[self._line.rows] = neighbours.thread_starts(self._line, np.inf, _LOG_THREAD)
        return firsts
