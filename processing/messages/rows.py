"""From lists of messages to the columns of conversations."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, codes_of, joined, text_lengths
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, list_column, numbers, one_chunk
from turnloom._core.roles import NO_TEXT
from turnloom._core.tables import RESPONSES
from turnloom.processing.messages.table import has_text
from turnloom.processing.messages.threads import Threads


class Cast(NamedTuple):
    """For each turn of some conversations: its speaker and addressee from 1, and the place of its parent."""

    speakers: Array
    addressees: Array
    reply_to: Array


class RowMaker:
    """`parents` are rows of the messages, as are the values of `turns`."""

    def __init__(self, messages: pa.Table, parents: Array, threads: Threads, kept: Sequence[str]) -> None:
        self._messages, self._parents, self._threads, self._kept = messages, parents, threads, kept
        is_said, texts = has_text(messages), one_chunk(messages["text"])
        self._texts = texts if is_said.all() else pc.if_else(is_said, texts, NO_TEXT)
        self._positions = one_chunk(messages["position"]).cast(STRING)
        self.text_sizes = text_lengths(self._texts)
        speakers, self._addressees = codes_of(messages["speaker"], messages["addressee"])
        people = max(speakers.max(), self._addressees.max()) + 1
        self._speakers = np.where(speakers < 0, people + np.arange(len(messages)), speakers)  # nobody else's
        self._scratch = np.zeros((3, people + len(messages)), np.int32)

    def end_in_links(self, turns: Ragged) -> Array:
        return np.asarray(self._cast(turns).reply_to[turns.offsets[1:] - 1] >= 0)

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
        return {"source": found.pop("source"), "thread": pa.array(self._threads.numbers(rows)), **found}

    def _cast(self, turns: Ragged, is_stretch: bool = False) -> Cast:
        found = np.empty((3, len(turns.values)), np.int32)
        _number(
            turns.values,
            turns.offsets,
            self._speakers,
            self._addressees,
            self._parents,
            is_stretch,
            self._scratch,
            found,
        )
        return Cast(*found)

    def table(self, turns: Ragged, responses: Array | None = None) -> pa.Table:
        """`responses` are places among all the turns. By default they are the last of each row."""
        messages, offsets, lasts = self._messages, turns.offsets.astype(np.int32), turns.values[turns.offsets[1:] - 1]
        lists = functools.partial(list_column, offsets=offsets)
        positions = pc.binary_join(lists(self._positions.take(turns.values)), pa.scalar("-", STRING))
        own, is_response = self._of_responses(lasts), np.zeros(len(turns.values), bool)
        is_response[offsets[1:] - 1 if responses is None else responses] = True
        return pa.table(
            {
                "id": joined(numbers(messages["chat"])[lasts] % (1 << 32), ":", positions),
                "source": own.pop("source"),
                "utterances": lists(self._texts.take(turns.values)),
                **{name: lists(values) for name, values in self._cast(turns, responses is not None)._asdict().items()},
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
    parents: Array,
    is_stretch: bool,
    scratch: Array,
    found: Array,
) -> None:
    """In a stretch, and where a row ends in no link, a turn with an addressee answers that person's latest one.

    `scratch` holds, each plus 1: a person's number, the place of their latest turn, and the place of a message.
    """
    for row in range(len(offsets) - 1):
        start, end, people = offsets[row], offsets[row + 1], 0
        for at in range(start, end):
            turn = turns[at]
            if not scratch[0, speakers[turn]]:
                people += 1
                scratch[0, speakers[turn]] = people
            found[0, at], scratch[2, turn] = scratch[0, speakers[turn]], at - start + 1
            found[2, at] = scratch[2, parents[turn]] - 1 if parents[turn] >= 0 else -1
        is_unlinked = is_stretch or found[2, end - 1] < 0
        for at in range(start, end):
            named = addressees[turns[at]]
            if is_unlinked and named >= 0 and found[2, at] < 0:
                found[2, at] = scratch[1, named] - 1
            scratch[1, speakers[turns[at]]] = at - start + 1
            if found[2, at] >= 0:
                found[1, at] = found[0, start + found[2, at]]
            else:
                found[1, at] = scratch[0, named] if named >= 0 and scratch[0, named] else -1
        for at in range(start, end):
            scratch[0, speakers[turns[at]]] = scratch[1, speakers[turns[at]]] = scratch[2, turns[at]] = 0
