"""Which earlier message a message answers, as a choice among those just before it in the log."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import flags
from turnloom._core.baselines import Rule, Rules, share_right
from turnloom._core.columns import Batch, Column
from turnloom._core.counts import skipped, truncated
from turnloom._core.description import Description, Measures, Turn
from turnloom._core.draws import Draws
from turnloom._core.inputs import parents_of, per_turn, read_numbers, read_texts, refuse
from turnloom._core.options import option
from turnloom._core.ragged import Array, Ragged, gather, numbers
from turnloom._core.recipe import Row
from turnloom.processing._shared.conversations import to_column
from turnloom.processing.toolkit.layout import Template
from turnloom.processing.toolkit.tokenizing.recipe import TokenizingRecipe

__all__ = ["Parent"]

_FLAGS = ("candidate_mask", "same_speaker", "is_named", "names_speaker")
_SECONDS = "seconds_before"


@dataclass(frozen=True, kw_only=True)
class Parent(TokenizingRecipe):
    """Disentanglement: a message paired with each one before it in the log, and which of them it answers.

    The last slot holds the message alone, and is the label where it starts a thread. Only given links are labels.
    """

    name = "parent"
    needs = ("utterances", "speakers", "named", _SECONDS)
    uses = ("reply_to", "link_kind")
    default_corpus = "irc-disentanglement"
    corpus_options = {"log_order": True}
    window_rows = 512

    max_seq_length: int = option(96, "Tokens in a pair of messages, special ones included.", minimum=5)
    max_utr_num: int = option(41, "Slots in a row: the candidates, and the message itself.", minimum=2)

    def columns(self) -> list[Column]:
        slots, names = self.max_utr_num, ["attention_mask", *["token_type_ids"] * self.tokens.takes_segments]
        return [
            Column("input_ids", "int32", (slots, "tokens"), self.tokens.id("pad")),
            *(Column(name, "int8", (slots, "tokens")) for name in names),
            *(Column(name, "int8", (slots,)) for name in _FLAGS),
            Column(_SECONDS, "float32", (slots,)),
            *[Column("labels")] * self._has_labels,
        ]

    @property
    def _has_labels(self) -> bool:
        return "reply_to" in self.input_split.features or not self.input_split.features

    def encode(self, batch: pa.Table) -> pa.Table:
        (texts, turns), slots = read_texts(batch, "utterances", 1), self.max_utr_num
        sizes, seconds = turns.lengths, read_numbers(batch, _SECONDS, 1, "float32")
        refuse(batch, np.flatnonzero(seconds.lengths != sizes), f"{_SECONDS} and utterances differ in length")

        def by_slot(values: Ragged, empty: int) -> Array:
            return values.tail(slots).pad(slots, empty, left=True)

        speakers, named = (by_slot(per_turn(batch, name, sizes), -1) for name in ("speakers", "named"))
        parents, is_there = by_slot(parents_of(batch, sizes), -1)[:, -1], speakers > 0
        labels = np.where(parents < 0, slots - 1, parents + slots - sizes)
        distinct = texts.take(turns.tail(slots).values).dictionary_encode()  # a message is in many rows
        tokens = self.tokens.encode(distinct.dictionary).head(self.max_seq_length).take(numbers(distinct.indices))
        by_row = tokens.merge(turns.tail(slots).offsets)
        lengths = np.zeros(speakers.shape, np.int64)
        lengths[np.arange(slots) >= slots - sizes[:, None]] = tokens.lengths
        own, whom = speakers[:, -1:], named[:, -1:]
        marks = (is_there, speakers == own, (speakers == whom) & is_there, named == own)
        is_given = np.ones(len(batch), bool)
        if self._has_labels and "link_kind" in batch.column_names:
            is_given = flags(pc.equal(batch["link_kind"].cast(pa.string()), "given"))
        return pa.table(
            {
                "tokens": by_row.to_arrow(),
                "lengths": to_column(lengths, np.int32),
                **{name: to_column(mark, np.int8) for name, mark in zip(_FLAGS, marks, strict=True)},
                _SECONDS: to_column(by_slot(seconds, -1), np.float32),
                "labels": labels,
                skipped("its link is not a given one"): ~is_given,
                skipped("its parent is too far back"): is_given & (labels < 0),
                **self.tokens.count_tokens(by_row),
            }
        )

    def assemble(self, batch: pa.Table, pool: object, draws: Draws) -> Batch:
        slots, template = self.max_utr_num, Template(self.tokens, self.max_seq_length)
        out: Batch = {
            name: Ragged.from_arrow(batch[name]).values.reshape(-1, slots) for name in (*_FLAGS, _SECONDS, "lengths")
        }
        turns = Ragged.from_lengths(Ragged.from_arrow(batch["tokens"]).values, out.pop("lengths").ravel().astype(int))
        own = np.repeat(np.arange(slots - 1, len(turns), slots), slots)
        is_pair = out["candidate_mask"].ravel().astype(bool) & (own != np.arange(len(turns)))
        messages = gather(turns.values, turns.offsets[own], turns.lengths[own] * is_pair)
        first, second = template.cut(turns, messages)
        ids, mask, segments = template.fill(first, second)
        was_cut = first.lengths + second.lengths < turns.lengths + messages.lengths
        for name, matrix in {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}.items():
            out[name] = Ragged.from_lengths(matrix[mask > 0], mask.sum(axis=1, dtype=np.int64))
        return out | {"labels": batch["labels"], truncated("too many tokens"): was_cut.reshape(-1, slots).any(axis=1)}

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        last, label, first = (
            self.max_utr_num - 1,
            row.get("labels", self.max_utr_num - 1),
            row["candidate_mask"].index(1),
        )
        turns = []
        for slot in range(first, last + 1):
            ids = row["input_ids"][slot][: sum(row["attention_mask"][slot])]
            parent = label - first if slot == last and label != last else -1
            turns.append(
                Turn("its author" if row["same_speaker"][slot] else "another", self.tokens.decode(ids), parent)
            )
        verdict = "it starts a thread" if label == last else f"it answers turn {label - first}"
        return Description({"label": f"{label}: {verdict}" if "labels" in row else "none"}, turns)

    def describe_batch(self, batch: Batch) -> Measures:
        marks = batch["attention_mask"]
        longest = (marks.lengths if isinstance(marks, Ragged) else marks.sum(axis=2)).reshape(-1, self.max_utr_num)
        lengths = {"longest pair": (longest.max(axis=1), self.max_seq_length)}
        if "labels" not in batch:
            return Measures(lengths)
        back = np.minimum(self.max_utr_num - 1 - np.asarray(batch["labels"]), 4)
        names = ("starts a thread", "1 back", "2 back", "3 back", "further back")
        return Measures(lengths, {"parent": (back, names)})

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        if "labels" not in batch:
            return {}
        labels, last = np.asarray(batch["labels"]), self.max_utr_num - 1

        def latest(marks: Array, otherwise: Array | int) -> Array:
            return np.where(marks[:, :-1].any(axis=1), last - 1 - marks[:, -2::-1].argmax(axis=1), otherwise)

        guesses = {
            "the previous message": last - 1,
            "the named person's last, or else its author's": latest(
                batch["is_named"], latest(batch["same_speaker"], last)
            ),
        }
        return {"parent": {name: Rule(share_right, (labels == own,)) for name, own in guesses.items()}}
