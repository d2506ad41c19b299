"""The inputs of the Deep Attention Matching network (Zhou et al., ACL 2018)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch, Column
from turnloom._core.draws import Draws
from turnloom._core.options import option
from turnloom.processing._shared.word_recipe import GridNames, Limits, WordRecipe

__all__ = ["Dam"]


@dataclass(frozen=True, kw_only=True)
class Dam(WordRecipe):
    """DAM's response-selection inputs: word ids, with the turns at the start of the grid."""

    name = "dam"
    _names = GridNames("turns", "every_turn_len", "tt_turns_len", "response", "response_len", "label")

    max_turn_num: int = option(10, "Turns kept of a context.", minimum=1)
    max_turn_len: int = option(50, "Words kept of a turn.", minimum=1)
    turn_cut_type: Literal["tail", "head"] = option("tail", "Keep the last or the first turns.")
    term_cut_type: Literal["tail", "head"] = option("tail", "Keep the last or the first words of a turn.")

    def columns(self) -> list[Column]:
        return self._grid_columns(raw=False)

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        grid = self._grid(batch, turns_at_end=False)
        # To DAM, an empty context is one empty turn.
        return grid | {"tt_turns_len": np.maximum(grid["tt_turns_len"], 1)}

    @property
    def _limits(self) -> Limits:
        return Limits(self.max_turn_num, self.max_turn_len, self.turn_cut_type == "tail", self.term_cut_type == "tail")
