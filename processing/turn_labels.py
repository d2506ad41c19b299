"""MPC-BERT's two fine-tuning tasks that label turns: addressee recognition and speaker identification."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from turnloom import metrics
from turnloom._core.arrow import with_columns
from turnloom._core.baselines import Rules, addressee_scores, ranking_rules, speaker_scores
from turnloom._core.columns import Batch, Column
from turnloom._core.counts import skipped, targets_of, truncated
from turnloom._core.description import Description, Measures, Turn
from turnloom._core.draws import Draws
from turnloom._core.inputs import read_numbers
from turnloom._core.ragged import Array
from turnloom._core.recipe import Row
from turnloom.processing._shared.conversations import Conversations
from turnloom.processing._shared.fine_tuning import FineTuningRecipe
from turnloom.processing._shared.graphs import graph_of, parents_in
from turnloom.processing._shared.labels import false_responses
from turnloom.processing._shared.sequences import Turns, turn_by_turn, turn_ends

__all__ = ["Addressee", "Speaker"]


@dataclass(frozen=True, kw_only=True)
class _TurnLabels(FineTuningRecipe):
    def encode(self, batch: pa.Table) -> pa.Table:
        return pa.table(self._encode_conversations(batch) | false_responses(batch, self.input_split))

    def _turn_columns(self) -> list[Column]:
        return [*self._input_columns(), Column("cls_positions", shape=(self.max_utr_num,))]

    def _response_columns(self) -> list[Column]:
        """For the tasks that label only the response."""
        label = Column(self._names.label, shape=(self.max_utr_num,))
        return [*self._turn_columns(), Column("rsp_position", shape=(1,)), *self._graph_columns(), label]

    def _lay_out(self, turns: Turns, parents: Array, draws: Draws) -> Batch:
        cls, sep, pad = map(self.tokens.id, ("cls", "sep", "pad"))
        view, starts, was_cut = turn_by_turn(turns, self.max_seq_length, cls, sep, pad, draws.keys("truncate"))
        out = self._inputs(view) | {"cls_positions": starts, truncated("too many tokens"): was_cut}
        if self.graph:
            lengths = (turn_ends(starts, turns.last, view.lengths) - starts) * turns.present
            out |= graph_of(parents, turns.present, lengths, self.max_seq_length)
        return out | {"rsp_position": turns.last[:, None]}

    def _turns_of(self, row: Row) -> list[Turn]:
        ids, mask, speakers = row[self._names.ids], row[self._names.mask], row[self._names.speakers]
        parents = dict(enumerate(parents_in(row)[0].tolist())) if self.graph else {}
        return self._describe_turns(ids[: sum(mask)], speakers, row["cls_positions"], parents)

    def _turn_speakers(self, batch: Batch) -> Array:
        return np.take_along_axis(batch[self._names.speakers], batch["cls_positions"], axis=1)


@dataclass(frozen=True, kw_only=True)
class Addressee(_TurnLabels):
    """Addressee recognition: for each turn, the earlier turns of the person whom it addresses."""

    name = "addressee"
    uses = ("addressees", *FineTuningRecipe.uses)

    @property
    def _has_labels(self) -> bool:
        return "addressees" in self.input_split.features or not self.input_split.features

    def notices(self) -> list[str]:
        lacks_labels = not self._has_labels and "reply_to" in self.input_split.features and not self.graph
        return super().notices() + ["there is no column addressees, so the rows have no labels"] * lacks_labels

    def columns(self) -> list[Column]:
        if self.graph:
            return self._response_columns()[: None if self._has_labels else -1]
        slots = self.max_utr_num
        labels = [Column(self._names.label, shape=(slots * slots,)), Column("label_weights", "float32", (slots,))]
        return [*self._turn_columns(), *labels * self._has_labels]

    def encode(self, batch: pa.Table) -> pa.Table:
        encoded = super().encode(batch)
        if not (self.graph and self._has_labels):
            return encoded
        talks = Conversations(encoded)
        has_label = talks.by_addressee()[np.arange(len(encoded)), talks.turns().last].any(axis=1)
        return encoded.append_column(skipped("response with no addressee"), pa.array(~has_label))

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        talks = Conversations(batch)
        turns, labels, parents = talks.turns(), talks.by_addressee(), talks.matrix("reply_to").copy()
        responses = (np.arange(len(batch)), turns.last)
        parents[responses] = -1  # the response's own link would give its addressee away
        out = self._lay_out(turns, parents, draws)
        if not self._has_labels:
            return out
        if self.graph:
            return out | {self._names.label: labels[responses]}
        weights = labels.any(axis=2)
        targets = {self._names.label: labels.reshape(len(batch), -1), "label_weights": weights}
        return out | targets | {targets_of("addressee"): weights}

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        labels = enumerate(
            np.reshape(row.get(self._names.label, ()), (-1, self.max_utr_num)), *row.get("rsp_position", ())
        )
        said = [f"turn {turn} addresses who said {_turns(label)}" for turn, label in labels if label.any()]
        return Description({"label": "; ".join(said) or "no targets"}, self._turns_of(row))

    def describe_batch(self, batch: Batch) -> Measures:
        if self._names.label not in batch:
            return self._measure_inputs(batch, {})
        if self.graph:
            return self._measure_inputs(batch, {"the addressee's turns": (batch[self._names.label].sum(axis=1), ())})
        return self._measure_inputs(batch, {"turns with a label": (batch["label_weights"].sum(axis=1), ())})

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        if self._names.label not in batch:
            return {}
        scores, labels = addressee_scores(self._turn_speakers(batch)), batch[self._names.label].astype(bool)
        if not self.graph:
            return {"addressee": ranking_rules(metrics.addressee, scores, labels)}
        responses = (np.arange(len(labels)), batch["rsp_position"][:, 0])
        scores = {name: own[responses] for name, own in scores.items()}
        return {"addressee": ranking_rules(metrics.addressee, scores, labels, batch["rsp_position"])}


@dataclass(frozen=True, kw_only=True)
class Speaker(_TurnLabels):
    """Speaker identification: the earlier turns of the person who gave the response."""

    name = "speaker"

    def columns(self) -> list[Column]:
        return self._response_columns()

    def encode(self, batch: pa.Table) -> pa.Table:
        """A responder of -1 is to be predicted. They count as someone new, so that no turn is labelled."""
        speakers = read_numbers(batch, "speakers", 1)
        is_open = (speakers.values == -1) & (speakers.places == speakers.lengths[speakers.rows] - 1)
        highest = np.zeros(len(batch), np.int64)
        np.maximum.at(highest, speakers.rows, speakers.values)
        numbered = replace(speakers, values=np.where(is_open, highest[speakers.rows] + 1, speakers.values))
        encoded = super().encode(with_columns(batch, speakers=numbered.to_arrow()))
        is_new = ~_by_responder(Conversations(encoded).turns()).any(axis=1)
        return encoded.append_column(skipped("new responder"), pa.array(is_new & ~speakers.sums(is_open).astype(bool)))

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        talks = Conversations(batch)
        turns = talks.turns()
        targets = {self._names.label: _by_responder(turns)}
        turns.speakers[np.arange(len(batch)), turns.last] = 0
        return self._lay_out(turns, talks.matrix("reply_to"), draws) | targets

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        words = f"turn {row['rsp_position'][0]} is by who said {_turns(row[self._names.label])}"
        return Description({"label": words if any(row[self._names.label]) else "none"}, self._turns_of(row))

    def describe_batch(self, batch: Batch) -> Measures:
        return self._measure_inputs(
            batch, {"earlier turns by the responder": (batch[self._names.label].sum(axis=1), ())}
        )

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        responses = batch["rsp_position"]
        scores = speaker_scores(self._turn_speakers(batch), responses[:, 0])
        if self.graph:
            parents = parents_in(batch)
            answered = np.take_along_axis(parents, responses, axis=1)
            asked_by = np.where(answered >= 0, np.take_along_axis(parents, answered, axis=1), -1)
            scores["the parent's parent"] = asked_by == np.arange(self.max_utr_num)
        return {"speaker": ranking_rules(metrics.speaker, scores, batch[self._names.label].astype(bool), responses)}


def _by_responder(turns: Turns) -> Array:
    is_theirs: Array = turns.split_last()[0].present & (turns.speakers == turns.last_speaker[:, None])
    return is_theirs


def _turns(flags: Array) -> str:
    return "turn " + " and ".join(map(str, np.flatnonzero(flags)))
