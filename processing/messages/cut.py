"""Cutting linked and cleaned messages into conversations, with an account of every message."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import slices
from turnloom._core.counts import Counts, changed, counted, skipped
from turnloom._core.ragged import Array, Ragged, numbers
from turnloom._core.tables import NOTICE
from turnloom.processing.conversations.dedupe import Repeats
from turnloom.processing.messages.contexts import Contexts
from turnloom.processing.messages.link import Link, parents_by
from turnloom.processing.messages.linker.predicting import PREDICTED_LINKS
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.responses import REASONS, Reason
from turnloom.processing.messages.rows import RowMaker
from turnloom.processing.messages.stretches import places_in
from turnloom.processing.messages.table import has_text, is_kind
from turnloom.processing.messages.trees import are_linked

_TURNS_AT_ONCE = 1 << 18


class Cut:
    """The conversations of one split in some whole chats.

    The messages have `parent_row`, `link`, `hint`, `raw_text`, `is_assistant`, `size` and `objection`.
    """

    def __init__(self, messages: pa.Table, options: CutOptions, contexts: Contexts) -> None:
        self._messages, self._options, self._contexts = messages, options, contexts
        self._is_said, self._objections = has_text(messages), numbers(messages["objection"])
        self.responses = 0  # of the tables so far
        self._reasons, self._is_used = np.zeros(len(messages), np.int64), np.zeros(len(messages), bool)

    def count_shared(self, counts: Counts) -> None:
        """What belongs to no thread, and so to no split."""
        messages, contexts = self._messages, self._contexts
        links = np.bincount(numbers(messages["link"])[contexts.parents >= 0], minlength=len(Link))
        counts[counted("given links")] += int(links[Link.GIVEN])
        counts[counted("inferred links")] += int(links.sum() - links[Link.GIVEN])
        counts.add(PREDICTED_LINKS, links[Link.PREDICTED])
        unused = (parents_by(messages, Link.GIVEN) >= 0).sum() - links[Link.GIVEN]
        counts.add(changed("links from messages with no text dropped"), unused)
        counts.add(changed("inferred links between two splits dropped"), contexts.parted_links)
        is_lost, is_notice = ~contexts.is_turn & (numbers(messages["size"]) > 0), is_kind(messages, NOTICE)
        counts.add(skipped("system message"), (is_lost & is_notice).sum())
        counts.add(skipped("no text"), (is_lost & ~is_notice).sum())

    def tables(self, kept: list[str], repeats: Repeats | None, most: int | None, counts: Counts) -> Iterator[pa.Table]:
        """In the order of their last messages. After `most` responses, the other messages are not accounted for."""
        contexts = self._contexts
        maker = RowMaker(self._messages, contexts.parents, contexts.threads, kept, self._options.log_order)
        chosen = self._chosen(maker, repeats, most, counts)
        if self._options.assistant:
            yield from self._stretches(list(chosen), maker, counts)
        else:
            yield from (maker.table(self._counted(turns, counts)) for turns in chosen)
        if self.responses != most:
            is_lost = contexts.is_ours & ~self._is_used
            lost = np.bincount(self._reasons[is_lost], numbers(self._messages["size"])[is_lost], len(Reason))
            for reason, words in REASONS.items():
                counts.add(skipped(words), lost[reason])

    def _chosen(self, maker: RowMaker, repeats: Repeats | None, most: int | None, counts: Counts) -> Iterator[Ragged]:
        """The turns of each response's row, less the rows that repeat others."""
        for turns in self._conversations(maker, counts):
            is_kept = np.ones(len(turns), bool) if repeats is None else repeats.are_new(maker.contents(turns))
            self._reasons[turns.values[~is_kept[turns.rows]]] = Reason.REPEATED
            counts.add(counted("rows left out: repeated"), (~is_kept).sum())
            if len(chosen := np.flatnonzero(is_kept)[: most and most - self.responses]) < len(turns):
                turns = turns.take(chosen)
            counts.add(counted("unlinked windows"), (maker.links[turns.tail(1).values] == Link.NONE).sum())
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
        contexts, history, limit = Ragged.stack(chosen), self._contexts.history, self._contexts.limit
        turns, members = history.stretches(contexts, limit)
        order, lasts = np.argsort(turns.tail(1).values), contexts.tail(1).values
        for part in slices(turns.sums(maker.text_sizes[turns.values])[order]):
            own, responses = self._counted(turns.take(order[part]), counts), members.take(order[part])
            recent = np.minimum(history.sizes(lasts[responses.values]), limit) - 1
            yield maker.stretches(own, responses.offsets, places_in(own, responses, contexts), recent)

    def _conversations(self, maker: RowMaker, counts: Counts) -> Iterator[Ragged]:
        """Each as the rows of its turns, in batches of a bounded size."""
        contexts = self._contexts
        ends = contexts.ends(self._responses(counts), self._reasons)
        for part in slices(np.full(len(ends), contexts.limit), _TURNS_AT_ONCE):
            turns = contexts.turns(ends[part])
            for rows in slices(turns.sums(maker.text_sizes[turns.values])):
                yield turns.take(np.arange(rows.start, rows.stop))

    def _responses(self, counts: Counts) -> Array:
        """The messages that may end a row each. One that may not can still be context."""
        contexts, parents = self._contexts, self._contexts.parents
        is_wanted = contexts.is_ours & self._is_said & contexts.is_wanted
        self._reasons[~are_linked(parents)] = Reason.UNLINKED
        refused = np.flatnonzero(is_wanted & (self._objections > 0))
        self._reasons[parents[refused[parents[refused] >= 0]]] = Reason.REPLIES_LEFT_OUT
        self._reasons[refused] = self._objections[refused]
        for reason in (Reason.BY_A_BOT, Reason.SHORT):
            counts.add(counted(f"rows left out: {REASONS[reason]}"), (self._objections[refused] == reason).sum())
        return np.asarray(is_wanted & (self._objections == 0))
