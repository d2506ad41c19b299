"""The cross-encoder's settings, columns and steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.baselines import Rules, response_rules
from turnloom._core.columns import Batch, Column
from turnloom._core.counts import changed, skipped, truncated
from turnloom._core.description import Description, Measures
from turnloom._core.draws import Draws
from turnloom._core.options import option
from turnloom._core.ragged import Array, Ragged, numbers
from turnloom._core.recipe import SOURCE_ROW, Row
from turnloom.errors import InputError, SettingsError
from turnloom.processing._shared.conversations import CONVERSATION_COLUMNS, Conversations
from turnloom.processing._shared.fine_tuning import FineTuningRecipe
from turnloom.processing._shared.graphs import graph_of
from turnloom.processing._shared.labels import judges_responses
from turnloom.processing._shared.sequences import Sequences, Turns, truncate
from turnloom.processing.cross_encoder.hard import TURN_HASHES, HardNegatives, turn_hashes
from turnloom.processing.cross_encoder.offered import offered_rows
from turnloom.processing.toolkit.negatives import Negatives
from turnloom.processing.toolkit.tokenizing.spans import describe_pair


class _Pool(NamedTuple):
    talks: Conversations
    responses: Negatives
    hard: HardNegatives | None


@dataclass(frozen=True, kw_only=True)
class CrossEncoder(FineTuningRecipe):
    """Response selection for BERT: a context and one candidate response a row.

    A corpus's own candidates are used where it has them. Otherwise false responses are drawn from the split.
    """

    name = "cross-encoder"
    uses = (*FineTuningRecipe.uses, "histories", "response_candidates")
    keyed_by = (*CONVERSATION_COLUMNS, "context", "slot", "label")
    unit_column, unit_output = "context", "ctx_id"

    negatives: int | None = option(
        None, "False responses drawn for each context.  [default: 1 to train, 9 to evaluate]", minimum=0
    )
    integer_labels: bool | None = option(
        None, "Labels as integers for cross-entropy, or else as floats.  [default: integers with --style transformers]"
    )
    hard_negatives: int = option(
        0, "So many of the drawn ones are among BM25's best matches for the context.", minimum=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.negatives is not None and self.hard_negatives > self.negatives:
            raise SettingsError("--hard-negatives counts among --negatives, so it cannot be more. Raise --negatives.")

    def columns(self) -> list[Column]:
        ids = [Column("ctx_id", "int64"), Column("rsp_id", "int64")]
        are_usual = self.style == "transformers" and not self.original
        are_integers = are_usual if self.integer_labels is None else self.integer_labels
        label = Column(self._names.label, "int32" if are_integers else "float32")
        return [*ids, *self._input_columns(), *self._graph_columns(), label]

    def encode(self, batch: pa.Table) -> pa.Table:
        """A row for each candidate. One still to be drawn has a `slot` from 0 up, and holds the true response."""
        offered = offered_rows(batch, self.input_split, self._wants_negatives)
        columns = self._encode_conversations(offered, response_follows=False)
        columns[skipped("no reply")] = ~numbers(offered["has_reply"])
        if self.hard_negatives:
            columns[TURN_HASHES] = turn_hashes(offered, self.tokens, self.max_utr_num)
        is_skipped = columns[skipped("no context")] | columns[skipped("no reply")]
        is_alone = numbers(offered["has_own"]) | is_skipped
        usual = 9 if self.input_split.is_scored else 1
        wanted = max(usual, self.hard_negatives) if self.negatives is None else self.negatives
        candidates = Ragged.filled(0, np.where(is_alone, 1, 1 + wanted))
        rows, slots = candidates.rows, candidates.places - 1
        encoded = pa.table(columns | {name: offered[name] for name in ("index", "context", SOURCE_ROW)}).take(rows)
        labels = numbers(offered["label"])[rows] * (slots < 0)
        if self.input_split.is_one_batch:  # such as a last one of a single row, which must not stop the whole `map`
            is_pooled = ~is_skipped & (numbers(offered["label"]) == 1)
            has_no_other = len(np.unique(columns["response_hash"][is_pooled])) < 2
            encoded = encoded.append_column(
                skipped("false response, of which its batch has none"), [(slots >= 0) & has_no_other]
            )
        return encoded.append_column("slot", pa.array(slots)).append_column("label", pa.array(labels))

    def assemble(self, batch: pa.Table, pool: _Pool, draws: Draws) -> Batch:
        talks = Conversations(batch)
        turns, slots, contexts = talks.turns(), talks.values("slot"), talks.values("context")
        context, response = turns.split_last()
        keys = draws.keys("negatives", units=contexts)
        others = pool.responses.draw(talks.values("response_hash"), keys, talks.threads, slots)
        out: Batch = {}
        if pool.hard:
            others, is_easy = pool.hard.mixed_in(others, pool.responses, talks, keys, self.hard_negatives)
            out[changed("hard negative drawn at random for want of a match")] = is_easy
        if ((slots >= 0) & (others < 0)).any():
            raise InputError(
                f"No false response can be drawn for {self.input_split.name}, whose responses are all the same. "
                "Add conversations, or pass --negatives 0."
            )
        response = response.swapped(slots >= 0, pool.talks.turns(others).split_last()[1])
        response.speakers[:] = turns.last_speaker[:, None]
        marks = self._pair_marks
        room = self.max_seq_length - sum(map(len, marks))
        context, response, was_cut = truncate(context, response, room, draws.keys("truncate"))
        view = Sequences(len(batch), self.max_seq_length, self.tokens.id("pad"))
        view.add_marks(marks.opening)
        view.add_turns(context)
        view.add_marks(marks.middle)
        view.add_turns(response, segment=1)
        view.add_marks(marks.closing, turns.last_speaker)
        out |= self._graph(talks, context, response) if self.graph else {}
        out |= self._inputs(view)
        return out | {
            "ctx_id": contexts,
            "rsp_id": np.where(slots >= 0, pool.talks.values("index")[others], talks.values("index")),
            self._names.label: batch["label"],
            truncated("too many tokens"): was_cut,
        }

    def _graph(self, talks: Conversations, context: Turns, response: Turns) -> Batch:
        """A false response keeps the true one's link. CLS and each SEP count with the turn beside them."""
        rows, lengths = np.arange(len(context.lengths)), context.lengths.copy()
        opening, middle, closing = map(len, self._pair_marks)
        lengths[:, 0] += opening
        lengths[rows, context.last] += middle
        lengths[rows, context.last + 1] = response.lengths.sum(axis=1) + closing
        return graph_of(talks.matrix("reply_to"), talks.speakers > 0, lengths, self.max_seq_length)

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        label = row[self._names.label]
        verdict = f"{label:g} ({'true' if label else 'false'} response), for context {row['ctx_id']}"
        text = describe_pair(self.tokens, row[self._names.ids], row[self._names.mask], self._segments(row).tolist())
        return Description({"text": text, "label": verdict})

    def _segments(self, made: Row) -> Array:
        """Of one output row or a batch of them, whether or not the model takes segments."""
        return self._pair_marks.segments_in(np.asarray(made[self._names.ids]), np.asarray(made[self._names.mask]))

    def idle_settings(self) -> dict[str, str]:
        idle, split = super().idle_settings(), self.input_split
        if split.has_zero_labels and judges_responses(split):
            idle["negatives"] = idle["hard_negatives"] = "the corpus has false responses of its own"
        return idle

    @property
    def _wants_negatives(self) -> bool:
        return self.negatives is not None or self.hard_negatives > 0

    @property
    def assumes_reply(self) -> bool:
        return True

    def notices(self) -> list[str]:
        split = self.input_split
        is_all_true = (
            "group" in split.features and split.labelled and not split.has_zero_labels and not self._wants_negatives
        )
        return super().notices() + ["no row has a false response; pass --negatives to draw some"] * is_all_true

    def make_pool(self, encoded: pa.Table) -> _Pool:
        talks = Conversations(encoded)
        true_rows = np.flatnonzero(talks.values("label") == 1)
        is_drawing = self.hard_negatives and len(true_rows) and (talks.values("slot") >= 0).any()
        hard = HardNegatives(talks, true_rows) if is_drawing else None
        return _Pool(talks, Negatives(talks.values("response_hash"), talks.threads, true_rows), hard)

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        lengths = self._segments(batch).sum(axis=1)
        return {"response": response_rules(lengths, batch[self._names.label], batch["ctx_id"])}

    def describe_batch(self, batch: Batch) -> Measures:
        return self._measure_inputs(batch, {"label": (batch[self._names.label], ("false", "true"))})
