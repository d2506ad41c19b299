"""From lists of messages to the columns of conversations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, codes_of, joined, text_lengths
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, numbers, one_chunk
from turnloom._core.roles import NO_TEXT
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

    def cast(self, turns: Ragged) -> Cast:
        found = np.empty((3, len(turns.values)), np.int32)
        _number(turns.values, turns.offsets, self._speakers, self._addressees, self._parents, self._scratch, found)
        return Cast(*found)

    def table(self, turns: Ragged) -> pa.Table:
        messages, offsets, lasts = self._messages, turns.offsets.astype(np.int32), turns.values[turns.offsets[1:] - 1]

        def lists(values: pa.Array | Array) -> pa.Array:
            return pa.ListArray.from_arrays(offsets, values)

        positions = pc.binary_join(lists(self._positions.take(turns.values)), pa.scalar("-", STRING))
        is_response = np.zeros(len(turns.values), bool)
        is_response[offsets[1:] - 1] = True
        return pa.table(
            {
                "id": joined(numbers(messages["chat"])[lasts] % (1 << 32), ":", positions),
                "source": messages["source"].take(lasts),
                "utterances": lists(self._texts.take(turns.values)),
                **{name: lists(values) for name, values in self.cast(turns)._asdict().items()},
                "thread": self._threads.numbers(lasts),
                **{name: messages[name].take(lasts) for name in ("time", "score")},
                "is_response": lists(is_response),
                **{name: lists(one_chunk(messages[name]).take(turns.values)) for name in self._kept},
            }
        )


@kernel
def _number(
    turns: Array, offsets: Array, speakers: Array, addressees: Array, parents: Array, scratch: Array, found: Array
) -> None:
    """Where a conversation ends in no link, a turn with an addressee answers that person's latest one.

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
        is_unlinked = found[2, end - 1] < 0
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
