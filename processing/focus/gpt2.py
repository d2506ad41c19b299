"""FoCus's inputs for a decoder: persona, history and reply in one sequence."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch, Column
from turnloom._core.description import Span
from turnloom._core.draws import Draws
from turnloom._core.ragged import Array, Ragged
from turnloom._core.recipe import Row
from turnloom.processing._shared.labels import IGNORED
from turnloom.processing._shared.rounds import PARAGRAPHS
from turnloom.processing.focus.encoding import PARAGRAPH_TOKENS
from turnloom.processing.focus.recipe import FocusRecipe, Pieces, targets_in
from turnloom.processing.toolkit.tokenizing.recipe import tokenizer_option


@dataclass(frozen=True, kw_only=True)
class FocusGpt2(FocusRecipe):
    """FoCus's persona and knowledge inputs for GPT-2."""

    name = "focus-gpt2"

    tokenizer: Any = tokenizer_option("openai-community/gpt2")

    def columns(self) -> list[Column]:
        columns = self._with_shared_columns(
            [self._ragged(self._labels, "input"), self._ragged("token_type_ids", "input")],
            [Column("tot_knowledge_token_ids", shape=(PARAGRAPHS, PARAGRAPH_TOKENS))],
            [self._ragged("dialog_tti", "dialog")],
        )
        # A decoder goes on from the last position, so no padding may stand there.
        return [replace(column, pad_left=self._is_stock_prompt and column.width_name == "input") for column in columns]

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        out = super().assemble(batch, pool, draws)
        if self._has_knowledge:
            # As in the original: every paragraph is marked as far as the row's longest goes.
            longest = out["tot_knowledge"].lengths.reshape(len(batch), PARAGRAPHS).max(axis=1)
            is_marked = np.arange(PARAGRAPH_TOKENS) < longest[:, None, None]
            marked = np.where(is_marked, np.int32(self._marks.knowledge), np.int32(self._marks.pad))
            out["tot_knowledge_token_ids"] = marked.repeat(PARAGRAPHS, axis=1)
        return out

    def row_lengths(self, encoded: pa.Table) -> dict[str, Array]:
        """Those of the base still hold, since the column that `assemble` adds has a fixed shape."""
        return super().row_lengths(encoded)

    def _sequences(self, pieces: Pieces) -> Batch:
        marks = self._marks
        # The reply with its end token: the tokens that carry loss.
        target = pieces.reply.head(0) if self.generation else Ragged.join(pieces.reply, marks.eos)
        spoken = Ragged.join(pieces.history, marks.machine, target)
        speakers = Ragged.join(pieces.speakers, Ragged.filled(marks.machine, target.lengths + 1))
        ids, dialog = Ragged.join(marks.bos, marks.persona, pieces.persona, spoken), Ragged.join(marks.bos, spoken)
        ignored = (dialog if self.original else ids).lengths - target.lengths
        return {
            "input_ids": ids,
            self._labels: Ragged.join(Ragged.filled(IGNORED, ignored), target),
            "token_type_ids": Ragged.join(Ragged.filled(marks.persona, pieces.persona.lengths + 2), speakers),
            "mc_token_ids": ids.lengths - target.lengths - 1,
            "reply": pieces.reply,
            "dialog": dialog,
            "dialog_tti": Ragged.join(speakers.head(1), speakers),
        }

    def _sequence_lengths(self, persona: Array, history: Array, reply: Array) -> dict[str, Array]:
        spoken = history + 1 + (0 if self.generation else reply + 1)
        return {"input": 2 + persona + spoken, "reply": reply, "dialog": 1 + spoken}

    def _room(self) -> tuple[int, int | None]:
        # BOS, <persona> and <machine>; and EOS where the reply is in the input.
        return (self.max_length - 3, self.max_length) if self.generation else (self.max_length - 4, None)

    @property
    def _candidate_opening(self) -> tuple[int, ...]:
        return ()

    def _describe_sequences(self, row: Row) -> dict[str, list[Span]]:
        return {"input": self._segments(row["input_ids"], targets_in(row))}
