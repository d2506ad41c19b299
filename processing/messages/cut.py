"""Cutting linked and cleaned messages into conversations, with an account of every message."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import flags, slices
from turnloom._core.counts import Counts, changed, counted, skipped
from turnloom._core.ragged import Array, Ragged, gather, numbers
from turnloom._core.tables import NOTICE
from turnloom.processing.conversations.dedupe import Repeats
from turnloom.processing.messages import neighbours
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.responses import REASONS, Reason
from turnloom.processing.messages.rows import RowMaker
from turnloom.processing.messages.stretches import History, answered_media, filled_up, places_in
from turnloom.processing.messages.table import has_text, is_kind, microseconds, topic_numbers
from turnloom.processing.messages.threads import Threads
from turnloom.processing.messages.trees import Trees

_TURNS = 7
_TURNS_AT_ONCE = 1 << 18


class Cut:
    """The conversations of one split in some whole chats.

    The messages have `parent_row`, `raw_text`, `is_assistant`, `size` from `join_bursts` and `objection`.
    """

    def __init__(self, messages: pa.Table, options: CutOptions, split: str) -> None:
        self._messages, self._options, self._is_said = messages, options, has_text(messages)
        self._limit, self._pause = min(options.max_turns or _TURNS, len(messages) + 1), options.pause_seconds * 1e6
        self._trees = trees = Trees(numbers(messages["parent_row"]), self._is_said)
        self._is_turn, self._objections = self._is_said | trees.holds, numbers(messages["objection"])
        if options.assistant:
            self._is_turn |= answered_media(messages, flags(messages["is_assistant"]), self._pause)
        self._line = line = neighbours.Timeline.of(self._is_turn, topic_numbers(messages), microseconds(messages))
        firsts = trees.roots.copy()
        if options.assistant:
            is_loose = ~trees.holds[line.rows]
            firsts[line.rows[is_loose]] = neighbours.thread_starts(line, self._pause)[is_loose]
        else:
            self._windows = windows = neighbours.windows(line, trees.holds, self._limit, self._pause)
            firsts[windows.values] = windows.values[windows.offsets[windows.rows]]
        self._threads = Threads(messages, firsts)
        self._is_ours = self._is_turn & (self._threads.are_in(split, options.shares()) if options.shares() else True)
        self.responses = 0  # of the tables so far
        self._reasons, self._is_used = np.zeros(len(messages), np.int64), np.zeros(len(messages), bool)

    def count_shared(self, counts: Counts) -> None:
        """What belongs to no thread, and so to no split."""
        messages, is_reply = self._messages, self._trees.parents >= 0
        is_given = flags(messages["has_links"])
        counts[counted("given links")] += int((is_reply & is_given).sum())
        counts[counted("inferred links")] += int((is_reply & ~is_given).sum())
        unused = (numbers(messages["parent_row"]) >= 0).sum() - is_reply.sum()
        counts.add(changed("links from messages with no text dropped"), unused)
        is_lost, is_notice = ~self._is_turn & (numbers(messages["size"]) > 0), is_kind(messages, NOTICE)
        counts.add(skipped("system message"), (is_lost & is_notice).sum())
        counts.add(skipped("no text"), (is_lost & ~is_notice).sum())

    def tables(self, kept: list[str], repeats: Repeats | None, most: int | None, counts: Counts) -> Iterator[pa.Table]:
        """In the order of their last messages. After `most` responses, the other messages are not accounted for."""
        maker = RowMaker(self._messages, self._trees.parents, self._threads, kept)
        chosen = self._chosen(maker, repeats, most, counts)
        if self._options.assistant:
            yield from self._stretches(list(chosen), maker, counts)
        else:
            yield from (maker.table(self._counted(turns, counts)) for turns in chosen)
        if self.responses != most:
            is_lost = self._is_ours & ~self._is_used
            lost = np.bincount(self._reasons[is_lost], numbers(self._messages["size"])[is_lost], len(Reason))
            for reason, words in REASONS.items():
                counts.add(skipped(words), lost[reason])

    def _chosen(self, maker: RowMaker, repeats: Repeats | None, most: int | None, counts: Counts) -> Iterator[Ragged]:
        """The turns of each response's row, less the rows that repeat others."""
        for turns in self._conversations(maker, counts):
            is_kept = np.ones(len(turns), bool) if repeats is None else repeats.are_new(maker.table(turns))
            self._reasons[turns.values[~is_kept[turns.rows]]] = Reason.REPEATED
            counts.add(counted("rows left out: repeated"), (~is_kept).sum())
            if len(chosen := np.flatnonzero(is_kept)[: most and most - self.responses]) < len(turns):
                turns = turns.take(chosen)
            counts.add(counted("unlinked windows"), (~maker.end_in_links(turns)).sum())
            self.responses += len(turns)
            yield turns
            if self.responses == most:
                return

    def _counted(self, turns: Ragged, counts: Counts) -> Ragged:
        new = np.unique(turns.values[~self._is_used[turns.values]])
        self._is_used[new] = True
        counts.add(counted("messages in conversations"), numbers(self._messages["size"])[new].sum())
        counts.add(changed("messages with no text kept for their replies"), (~self._is_said[new]).sum())
        return turns

    def _stretches(self, chosen: list[Ragged], maker: RowMaker, counts: Counts) -> Iterator[pa.Table]:
        if not sum(map(len, chosen)):
            return
        contexts = Ragged.stack(chosen)
        turns, members = self._history.stretches(contexts, self._limit)
        order, lasts = np.argsort(turns.tail(1).values), contexts.tail(1).values
        for part in slices(turns.sums(maker.text_sizes[turns.values])[order]):
            own, responses = self._counted(turns.take(order[part]), counts), members.take(order[part])
            recent = np.minimum(self._history.sizes(lasts[responses.values]), self._limit) - 1
            yield maker.stretches(own, responses.offsets, places_in(own, responses, contexts), recent)

    @cached_property
    def _history(self) -> History:
        return History(self._messages, self._line, self._trees.parents, self._is_ours, self._pause)

    def _conversations(self, maker: RowMaker, counts: Counts) -> Iterator[Ragged]:
        """Each as the rows of its turns, in batches of a bounded size."""
        is_reply, has_assistant = self._trees.parents >= 0, bool(self._options.assistant)
        is_response = self._responses(is_reply, counts)
        if has_assistant:
            sizes = np.zeros(len(is_reply), np.int64)
            sizes[is_response] = self._history.sizes(np.flatnonzero(is_response))
            self._reasons[(sizes == 1) & ~is_reply] = Reason.OPENS
        else:
            listed, stops, sizes = self._trimmed_windows()
        ends = np.flatnonzero((is_response & is_reply) | (sizes > 1))
        for part in slices(np.full(len(ends), self._limit), _TURNS_AT_ONCE):
            replies, others = ends[part][is_reply[ends[part]]], ends[part][~is_reply[ends[part]]]
            linked = self._trees.around(replies, self._limit)
            if has_assistant:
                linked = filled_up(linked, self._history.turns(replies, self._limit), self._limit)
                windows = self._history.turns(others, self._limit)
            else:
                windows = gather(listed, stops[others] - sizes[others], sizes[others])
            if self._options.linked_only:
                has_link = maker.end_in_links(windows)
                lost = others[~has_link] if has_assistant else windows.values[~has_link[windows.rows]]
                self._reasons[lost] = Reason.UNLINKED
                others, windows = others[has_link], windows.take(np.flatnonzero(has_link))
            turns = Ragged.stack([linked, windows]).take(np.argsort(np.concatenate([replies, others])))
            for rows in slices(turns.sums(maker.text_sizes[turns.values])):
                yield turns.take(np.arange(rows.start, rows.stop))

    def _responses(self, is_reply: Array, counts: Counts) -> Array:
        """The messages that end a row each, if they have a context. One that may not can still be context."""
        is_wanted = self._is_ours & self._is_said & (is_reply | bool(self._options.assistant))
        refused = np.flatnonzero(is_wanted & (self._objections > 0))
        self._reasons[self._trees.parents[refused[is_reply[refused]]]] = Reason.REPLIES_LEFT_OUT
        self._reasons[refused] = self._objections[refused]
        for reason in (Reason.BY_A_BOT, Reason.SHORT):
            counts.add(counted(f"rows left out: {REASONS[reason]}"), (self._objections[refused] == reason).sum())
        return np.asarray(is_wanted & (self._objections == 0))

    def _trimmed_windows(self) -> tuple[Array, Array, Array]:
        """The windows, less their last turns that may not be responses.

        They are a list of rows, and for each message the end and the size of the part of it that the message ends.
        """
        windows, (stops, sizes) = self._windows, np.zeros((2, len(self._messages)), np.int64)
        rows, kept = windows.values, np.zeros(len(windows), np.int64)
        np.maximum.at(kept, windows.rows, (windows.places + 1) * (self._objections[rows] == 0))
        is_trimmed = windows.places >= kept[windows.rows]
        self._reasons[rows] = np.where(is_trimmed, self._objections[rows], Reason.ALONE * (kept[windows.rows] == 1))
        ends = (windows.offsets[:-1] + kept)[kept > 1]
        stops[rows[ends - 1]], sizes[rows[ends - 1]] = ends, kept[kept > 1]
        return rows, stops, sizes * self._is_ours
