"""From lists of messages to the columns of conversations."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import codes_of, flags, text_lengths
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, list_column, numbers, one_chunk
from turnloom._core.roles import NO_TEXT
from turnloom._core.tables import RESPONSES
from turnloom.processing.conversations.cut_ids import cut_ids
from turnloom.processing.messages.link import LINK_KINDS, Link
from turnloom.processing.messages.table import first_mentions, has_text, microseconds
from turnloom.processing.messages.threads import Threads


class Cast(NamedTuple):
    """For each turn of some conversations: its speaker and addressee from 1, its parent's place, and whom it names."""

    speakers: Array
    addressees: Array
    reply_to: Array
    named: Array


class RowMaker:
    """`parents` are rows of the messages, as are the values of `turns`."""

    def __init__(
        self, messages: pa.Table, parents: Array, threads: Threads, kept: Sequence[str], in_log_order: bool
    ) -> None:
        self._messages, self._parents, self._threads, self._kept = messages, parents, threads, kept
        self.links, self._in_log_order = numbers(messages["link"]) * (parents >= 0), in_log_order
        if in_log_order:  # where it is given too that a message starts a thread
            self.links[(parents < 0) & flags(messages["starts_thread"])] = Link.GIVEN
        self._is_by_order = self.links == Link.NEXT_TURN
        is_said, texts = has_text(messages), one_chunk(messages["text"])
        self._texts = texts if is_said.all() else pc.if_else(is_said, texts, NO_TEXT)
        self._positions = numbers(messages["position"])
        self.text_sizes = text_lengths(self._texts)
        named = pc.coalesce(messages["addressee"], first_mentions(messages)) if in_log_order else messages["addressee"]
        speakers, self._addressees, self._named = codes_of(messages["speaker"], messages["addressee"], named)
        people = max(speakers.max(), self._addressees.max(), self._named.max()) + 1
        self._speakers = np.where(speakers < 0, people + np.arange(len(messages)), speakers)  # nobody else's
        self._scratch = np.zeros((2, people + len(messages)), np.int32)

    def contents(self, turns: Ragged) -> pa.Table:
        """What tells whether a row repeats another."""
        columns = {"utterances": self._texts.take(turns.values), "speakers": self._cast(turns).speakers}
        return pa.table({name: list_column(values, turns.offsets) for name, values in columns.items()})

    def stretches(self, turns: Ragged, offsets: Array, contexts: Ragged, recent: Array) -> pa.Table:
        """`contexts` and `recent` have an entry for each response, and `offsets` say which are of each stretch."""
        lasts = np.repeat(turns.offsets[:-1], np.diff(offsets)) + contexts.tail(1).values
        own = {
            "turns": list_column(contexts.values, contexts.offsets),
            "recent": pa.array(recent, pa.int32()),
            **self._of_responses(turns.values[lasts]),
        }
        responses = list_column(pa.StructArray.from_arrays(list(map(one_chunk, own.values())), list(own)), offsets)
        return self.table(turns, lasts).append_column(RESPONSES, responses)

    def _of_responses(self, rows: Array) -> dict[str, Any]:
        found = {name: self._messages[name].take(rows) for name in ("source", "time", "score")}
        links, scores = self.links[rows], numbers(self._messages["link_score"].take(rows))
        scores = np.where(links == Link.GIVEN, np.float32(1), scores)
        found["link_kind"] = LINK_KINDS.take(links)
        found["link_score"] = pa.array(scores, mask=(links == Link.NONE) | np.isnan(scores))
        return {"source": found.pop("source"), "thread": pa.array(self._threads.numbers(rows)), **found}

    def _cast(self, turns: Ragged) -> Cast:
        found = np.empty((4, len(turns.values)), np.int32)
        people = (self._speakers, self._addressees, self._named)
        _number(turns.values, turns.offsets, *people, self._parents, self._is_by_order, self._scratch, found)
        return Cast(*found)

    def table(self, turns: Ragged, responses: Array | None = None) -> pa.Table:
        """`responses` are places among all the turns. By default they are the last of each row."""
        messages, offsets, lasts = self._messages, turns.offsets.astype(np.int32), turns.values[turns.offsets[1:] - 1]
        lists = functools.partial(list_column, offsets=offsets)
        own, is_response = self._of_responses(lasts), np.zeros(len(turns.values), bool)
        is_response[offsets[1:] - 1 if responses is None else responses] = True
        cast = self._cast(turns)
        if self._in_log_order:
            times = microseconds(messages)
            seconds = np.nan_to_num(np.abs(times[lasts][turns.rows] - times[turns.values]) / 1e6, nan=-1)
            own |= {"named": lists(cast.named), "seconds_before": lists(seconds.astype(np.float32))}
        return pa.table(
            {
                "id": cut_ids(numbers(messages["chat"])[lasts], Ragged(self._positions[turns.values], turns.offsets)),
                "source": own.pop("source"),
                "utterances": lists(self._texts.take(turns.values)),
                **{name: lists(values) for name, values in cast._asdict().items() if name != "named"},
                **own,
                "is_response": lists(is_response),
                **{name: lists(one_chunk(messages[name]).take(turns.values)) for name in self._kept},
            }
        )


@kernel
def _number(
    turns: Array,
    offsets: Array,
    speakers: Array,
    addressees: Array,
    named: Array,
    parents: Array,
    is_by_order: Array,
    scratch: Array,
    found: Array,
) -> None:
    """Among three people, a turn that only follows another says nothing of who is spoken to.

    `scratch` holds a person's number and, plus 1, the place of a message.
    """
    for row in range(len(offsets) - 1):
        start, end, people = offsets[row], offsets[row + 1], 0
        for at in range(start, end):
            turn = turns[at]
            if not scratch[0, speakers[turn]]:
                people += 1
                scratch[0, speakers[turn]] = people
            found[0, at], scratch[1, turn] = scratch[0, speakers[turn]], at - start + 1
            found[2, at] = scratch[1, parents[turn]] - 1 if parents[turn] >= 0 else -1
        for at in range(start, end):
            turn = turns[at]
            for column, person in ((1, addressees[turn]), (3, named[turn])):
                found[column, at] = scratch[0, person] if person >= 0 and scratch[0, person] else -1
            if found[2, at] >= 0 and not (is_by_order[turn] and people > 2):
                found[1, at] = found[0, start + found[2, at]]
        for at in range(start, end):
            scratch[0, speakers[turns[at]]] = scratch[1, turns[at]] = 0
