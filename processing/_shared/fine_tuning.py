"""What MPC-BERT's fine-tuning recipes share: one sequence a row, under either set of names."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from turnloom._core.columns import Batch, Column
from turnloom._core.description import Measures
from turnloom._core.options import option
from turnloom.processing._shared.conversations import ConversationRecipe
from turnloom.processing._shared.graphs import graph_columns
from turnloom.processing._shared.sequences import Sequences


class InputNames(NamedTuple):
    ids: str
    mask: str
    segments: str
    speakers: str
    label: str


NAMES = {
    "mpc-bert": InputNames("input_sents", "input_mask", "segment_ids", "speaker_ids", "label_ids"),
    "transformers": InputNames("input_ids", "attention_mask", "token_type_ids", "speaker_ids", "labels"),
}


@dataclass(frozen=True, kw_only=True)
class FineTuningRecipe(ConversationRecipe):
    style: Literal["mpc-bert", "transformers"] = option(
        "mpc-bert", "The column names of MPC-BERT's fine-tuning code, or those of transformers."
    )
    graph: bool = option(
        False, "Add GIFT's reply graph: the edge from each turn to each token, and the turns' lengths."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.graph:
            object.__setattr__(self, "needs", (*self.needs, "reply_to"))

    @property
    def _names(self) -> InputNames:
        return NAMES[self.style]

    def _input_columns(self) -> list[Column]:
        columns = self._sequence_columns(*self._names[:4])
        has_segments = self.style == "mpc-bert" or self.original or self.tokens.takes_segments
        return [column for column in columns if has_segments or column.name != self._names.segments]

    def _graph_columns(self) -> list[Column]:
        return graph_columns(self.max_utr_num, self.max_seq_length) if self.graph else []

    def _inputs(self, view: Sequences) -> Batch:
        return dict(zip(self._names[:4], view.matrices, strict=True))

    def _measure_inputs(self, batch: Batch, labels: dict[str, Any]) -> Measures:
        return self._measure_masks(batch, {"tokens": self._names.mask}, labels)
