"""FoCus's inputs for an encoder and decoder: persona and history in one, the reply in the other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from turnloom._core.columns import Batch, Column
from turnloom._core.description import Span
from turnloom._core.ragged import Array, Ragged
from turnloom._core.recipe import Row
from turnloom.processing._shared.labels import IGNORED
from turnloom.processing.focus.recipe import FocusRecipe, Pieces, targets_in
from turnloom.processing.toolkit.tokenizing.recipe import tokenizer_option


@dataclass(frozen=True, kw_only=True)
class FocusBart(FocusRecipe):
    """FoCus's persona and knowledge inputs for BART."""

    name = "focus-bart"

    tokenizer: Any = tokenizer_option("facebook/bart-base")

    def columns(self) -> list[Column]:
        decoder = [self._ragged(name, "decoder") for name in ("decoder_input_ids", self._labels, "token_type_ids")]
        return self._with_shared_columns(decoder, [], [])

    def _sequences(self, pieces: Pieces) -> Batch:
        marks, reply = self._marks, pieces.reply
        target = Ragged.join(reply.head(0), marks.machine) if self.generation else Ragged.join(reply, marks.eos)
        typed = target.lengths if self.generation else target.lengths + 1
        if self._is_stock_prompt:  # in training, the reply follows BOS at once
            target = reply.head(0)
        return {
            "input_ids": Ragged.join(marks.bos, marks.persona, pieces.persona, pieces.history),
            "decoder_input_ids": Ragged.join(marks.bos, target),
            self._labels: Ragged.join(IGNORED, target) if self.original else Ragged.join(target, IGNORED),
            "token_type_ids": Ragged.filled(marks.machine, typed),
            "mc_token_ids": np.zeros(len(reply), np.int32),
            "reply": reply.cut(1, reply.lengths) if self.original else reply,
            "dialog": Ragged.join(marks.bos, pieces.history),
        }

    def _sequence_lengths(self, persona: Array, history: Array, reply: Array) -> dict[str, Array]:
        return {
            "input": 2 + persona + history,
            "decoder": np.full_like(reply, 2 if self.original else 1) if self.generation else 2 + reply,
            "reply": np.maximum(reply - 1, 0) if self.original else reply,
            "dialog": 1 + history,
        }

    def _room(self) -> tuple[int, int | None]:
        return self.max_length - 2, self.max_length - 2  # BOS and <persona>; BOS and EOS

    @property
    def _candidate_opening(self) -> tuple[int, ...]:
        return (self._marks.bos,)

    def _describe_sequences(self, row: Row) -> dict[str, list[Span]]:
        return {
            "encoder": self._segments(row["input_ids"]),
            "decoder": self._segments(row["decoder_input_ids"], targets_in(row)),
        }
