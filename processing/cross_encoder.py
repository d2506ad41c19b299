"""The cross-encoder's settings, columns and steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.baselines import Rules, response_rules
from turnloom._core.columns import Batch, Column
from turnloom._core.counts import changed, skipped, truncated
from turnloom._core.description import Description, Measures
from turnloom._core.draws import Draws, hash_rows
from turnloom._core.inputs import read_texts
from turnloom._core.options import option
from turnloom._core.ragged import Array, Ragged, numbers
from turnloom._core.recipe import SOURCE_ROW, Row
from turnloom.errors import InputError, SettingsError
from turnloom.processing._shared.conversations import CONVERSATION_COLUMNS, Conversations, to_column
from turnloom.processing._shared.fine_tuning import FineTuningRecipe
from turnloom.processing._shared.graphs import graph_of
from turnloom.processing._shared.grounding import GROUNDING, GROUNDING_COLUMNS
from turnloom.processing._shared.labels import judges_responses
from turnloom.processing._shared.offered import are_unjudged, offered_rows
from turnloom.processing._shared.sequences import Sequences, Turns, truncate
from turnloom.processing.toolkit.hard_negatives import HardNegatives
from turnloom.processing.toolkit.negatives import Negatives
from turnloom.processing.toolkit.tokenizing.spans import describe_pair

_TURN_HASHES = "turn_hashes"


class _Pool(NamedTuple):
    talks: Conversations
    responses: Negatives | HardNegatives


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

    grounding: bool = option(True, "Put the persona and the knowledge before the context, where the rows have them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grounding and not self.original:
            object.__setattr__(self, "uses", (*self.uses, *GROUNDING_COLUMNS))
        if self.negatives is not None and self.hard_negatives > self.negatives:
            raise SettingsError("--hard-negatives counts among --negatives, so it cannot be more. Raise --negatives.")

    def columns(self) -> list[Column]:
        ids = [Column("ctx_id", "int64"), Column("rsp_id", "int64")]
        are_usual = self.style == "transformers" and not self.original
        are_integers = are_usual if self.integer_labels is None else self.integer_labels
        label = Column(self._names.label, "int32" if are_integers else "float32")
        return [*ids, *self._input_columns(), *self._graph_columns(), *[label] * self._has_labels]

    def encode(self, batch: pa.Table) -> pa.Table:
        """A row for each candidate. One still to be drawn has a `slot` from 0 up, and holds the true response."""
        offered = offered_rows(batch, self.input_split, self._wants_negatives)
        columns = self._encode_conversations(offered, response_follows=False)
        columns[skipped("no reply")] = ~numbers(offered["has_reply"])
        if self.hard_negatives:
            columns[_TURN_HASHES] = self._turn_hashes(offered)
        for name in GROUNDING if GROUNDING[0] in offered.column_names else ():
            lines = pc.replace_substring_regex(offered[name], r"(.)$", "\\1\n")
            columns[name] = self.tokens.encode(lines).head(self.max_seq_length).to_arrow()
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

    def _turn_hashes(self, offered: pa.Table) -> pa.Array:
        """Of each row's last turns, as they would be tokenized if they were responses."""
        utterances, turns = read_texts(offered, "utterances", 1)
        last = turns.tail(self.max_utr_num)
        hashes = hash_rows(self.tokens.encode(utterances.take(last.values)))
        return to_column(Ragged(hashes, last.offsets).pad(self.max_utr_num), np.uint64)

    def assemble(self, batch: pa.Table, pool: _Pool, draws: Draws) -> Batch:
        talks = Conversations(batch)
        turns, slots, contexts = talks.turns(), talks.values("slot"), talks.values("context")
        context, response = turns.split_last()
        wanted = (talks.values("response_hash"), draws.keys("negatives", units=contexts), talks.threads, slots)
        out: Batch = {}
        if isinstance(pool.responses, HardNegatives):
            said = talks.matrix(_TURN_HASHES)
            others, is_easy = pool.responses.draw(*wanted, context.flat(), said, self.hard_negatives)
            out[changed("hard negative drawn at random for want of a match")] = is_easy
        else:
            others = pool.responses.draw(*wanted)
        if ((slots >= 0) & (others < 0)).any():
            raise InputError(
                f"No false response can be drawn for {self.input_split.name}, whose responses are all the same. "
                "Add conversations, or pass --negatives 0."
            )
        response = response.swapped(slots >= 0, pool.talks.turns(others).split_last()[1])
        response.speakers[:] = turns.last_speaker[:, None]
        marks = self._pair_marks
        room = self.max_seq_length - sum(map(len, marks))
        for name in reversed(GROUNDING) if GROUNDING[0] in batch.column_names else ():
            lines = Ragged.from_arrow(batch[name])
            context, response = context.after(lines), response.after(lines.head(0))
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
        """A false response keeps the true one's link. CLS, SEP and any grounding count with the turn beside them."""
        grounding, lengths = np.hsplit(context.lengths.copy(), [-self.max_utr_num])
        rows, last = np.arange(len(lengths)), context.last - grounding.shape[1]
        opening, middle, closing = map(len, self._pair_marks)
        lengths[:, 0] += opening + grounding.sum(axis=1)
        lengths[rows, last] += middle
        lengths[rows, last + 1] = response.lengths.sum(axis=1) + closing
        return graph_of(talks.matrix("reply_to"), talks.speakers > 0, lengths, self.max_seq_length)

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        label = row.get(self._names.label)
        judged = "none" if label is None else f"{label:g} ({'true' if label else 'false'} response)"
        verdict = f"{judged}, for context {row['ctx_id']}"
        text = describe_pair(self.tokens, row[self._names.ids], row[self._names.mask], self._segments(row).tolist())
        return Description({"text": text, "label": verdict})

    def _segments(self, made: Row) -> Array:
        """Of one output row or a batch of them, whether or not the model takes segments."""
        return self._pair_marks.segments_in(np.asarray(made[self._names.ids]), np.asarray(made[self._names.mask]))

    def idle_settings(self) -> dict[str, str]:
        idle, split = super().idle_settings(), self.input_split
        if split.has_zero_labels and judges_responses(split):
            idle["negatives"] = idle["hard_negatives"] = "the corpus has false responses of its own"
        if self.original or split.features.keys().isdisjoint(GROUNDING_COLUMNS):
            idle["grounding"] = "the rows get no persona or knowledge anyway"
        return idle

    @property
    def _has_labels(self) -> bool:
        return not are_unjudged(self.input_split) or self._wants_negatives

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
        responses = (talks.values("response_hash"), talks.threads, true_rows)
        if self.hard_negatives and len(true_rows) and (talks.values("slot") >= 0).any():
            return _Pool(talks, HardNegatives(*responses, lambda rows: talks.turns(rows).split_last()[1].flat()))
        return _Pool(talks, Negatives(*responses))

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        if self._names.label not in batch:
            return {}
        lengths = self._segments(batch).sum(axis=1)
        return {"response": response_rules(lengths, batch[self._names.label], batch["ctx_id"])}

    def describe_batch(self, batch: Batch) -> Measures:
        labels = batch.get(self._names.label)
        return self._measure_inputs(batch, {} if labels is None else {"label": (labels, ("false", "true"))})
