"""The inputs of the Interaction-over-Interaction network (Tao et al., ACL 2019)."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from turnloom._core.columns import Batch, Column
from turnloom._core.draws import Draws
from turnloom._core.options import option
from turnloom.processing._shared.word_recipe import GridNames, Limits, WordRecipe

__all__ = ["Ioi"]


@dataclass(frozen=True, kw_only=True)
class Ioi(WordRecipe):
    """IoI's response-selection inputs: word ids, with the turns at the end of the grid."""

    name = "ioi"
    _names = GridNames("context", "context_len", "turn", "response", "response_len", "y_label")

    max_turn: int = option(10, "Turns kept of a context.", minimum=1)
    max_utterance_len: int = option(50, "Words kept of a turn.", minimum=1)

    def columns(self) -> list[Column]:
        return self._grid_columns(raw=True)

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        return self._grid(batch, turns_at_end=True)

    @property
    def _limits(self) -> Limits:
        return Limits(self.max_turn, self.max_utterance_len)

    @property
    def _unknown_id(self) -> int:
        return 0 if self.original else super()._unknown_id  # IoI's script gives them the id of padding
