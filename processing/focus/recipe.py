"""What FoCus's GPT-2 and BART inputs share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.baselines import Rules, class_rules
from turnloom._core.columns import Batch, Column
from turnloom._core.description import Description, Measures, Span, Style
from turnloom._core.draws import Draws
from turnloom._core.options import option
from turnloom._core.ragged import Array, Ragged, unnest
from turnloom._core.recipe import Row
from turnloom.processing._shared.labels import IGNORED
from turnloom.processing._shared.rounds import PARAGRAPHS
from turnloom.processing.focus.encoding import PERSONA_CANDIDATES, Encoder
from turnloom.processing.toolkit.tokenizing.loading import extended, load_tokenizer
from turnloom.processing.toolkit.tokenizing.recipe import TokenizingRecipe
from turnloom.processing.toolkit.tokenizing.spans import styled
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

SPECIAL_TOKENS = ("<machine>", "<human>", "<persona>", "<knowledge>")
PAD_TOKEN = "<pad>"
_KNOWLEDGE = ("knowledge", "knowledge_candidates", "knowledge_answer_index")


class Marks(NamedTuple):
    machine: int
    human: int
    persona: int
    knowledge: int
    bos: int
    eos: int
    pad: int


class Pieces(NamedTuple):
    """A batch's texts as tokens. Each turn of `history` starts with its speaker, which `speakers` repeats."""

    persona: Ragged
    history: Ragged
    speakers: Ragged
    reply: Ragged


@dataclass(frozen=True, kw_only=True)
class FocusRecipe(TokenizingRecipe):
    needs = ("id", "histories", "persona", "persona_candidates")
    uses = ("persona_grounding", *_KNOWLEDGE)
    keyed_by = (
        *("dialogue_id", "round", "persona", "history", "reply", "persona_candidates", "persona_grounding"),
        *("knowledge_candidates", "knowledge_grounding", "paragraphs"),
    )
    default_corpus = "focus"
    window_rows = 256

    max_history: int = option(1, "Rounds of history, the current one included.", minimum=1)
    max_length: int = option(1024, "Tokens in a sequence, at most. The oldest history goes first.", minimum=8)
    generation: bool = option(False, "End the input where the reply would start.")
    gold_knowledge: bool = option(False, "Make the right knowledge candidate the only paragraph.")
    num_knowledge_candidates: int = option(10, "Knowledge candidates in a row.", minimum=1)
    knowledge_in_input: bool = option(False, "Put <knowledge> and the best paragraph after the persona in input_ids.")
    original: bool = option(False, "Write the arrays of FoCus's own script, which suit its models and no stock one.")

    def encode(self, batch: pa.Table) -> pa.Table:
        return Encoder(self, batch).encode()

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        marks, turns, offsets = self._marks, Ragged.from_arrow(batch["history"]), unnest(batch["history"])[1]
        speakers = Ragged.filled(turns.values[turns.offsets[:-1]], turns.lengths)
        persona, reply = Ragged.from_arrow(batch["persona"]), Ragged.from_arrow(batch["reply"])
        out = self._sequences(Pieces(persona, turns.merge(offsets), speakers.merge(offsets), reply))
        personas = Ragged.from_arrow(batch["persona_candidates"])
        personas = Ragged.join(*self._candidate_opening, personas, marks.persona, marks.eos)
        out |= {
            "attention_mask": Ragged.filled(1, out["input_ids"].lengths),
            "input_eos": out["input_ids"].lengths - 1,
            "persona_candidates": personas,
            "persona_can_idx": _last_indices(personas, len(batch)),
            "dialogue_index": batch["index"],
            **{name: batch[name] for name in ("persona_grounding", "dialogue_id", "round")},
        }
        if self._has_knowledge:
            candidates = Ragged.from_arrow(batch["knowledge_candidates"])
            candidates = Ragged.join(marks.bos, candidates, marks.knowledge, marks.eos)
            paragraphs = Ragged.from_arrow(batch["paragraphs"])
            out |= {
                "knowledge_candidates": candidates,
                "knowledge_can_idx": _last_indices(candidates, len(batch)),
                "knowledge_grounding": batch["knowledge_grounding"],
                "tot_knowledge": paragraphs,
                "tot_knowledge_eos": _last_indices(paragraphs, len(batch)),
            }
        return out

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        parts: dict[str, str | Sequence[Span]] = {"round": f"{row['round']} of dialogue {row['dialogue_index']}"}
        parts |= self._describe_sequences(row)
        for number, flag in enumerate(row["persona_grounding"]):
            if flag == 1:
                parts[f"persona {number}, used"] = styled(
                    self.tokens, self._unpadded(row["persona_candidates"][number])
                )
        if (answer := row.get("knowledge_grounding", -1)) >= 0:
            parts[f"knowledge {answer}, right"] = styled(
                self.tokens, self._unpadded(row["knowledge_candidates"][answer])
            )
        for rank, paragraph in enumerate(row.get("tot_knowledge", ()), 1):
            parts[f"paragraph {rank}"] = styled(self.tokens, self._unpadded(paragraph)) or "empty"
        return Description(parts)

    def idle_settings(self) -> dict[str, str]:
        of_knowledge = () if self._has_knowledge else ("num_knowledge_candidates", "knowledge_in_input")
        return super().idle_settings() | dict.fromkeys(of_knowledge, "the rows have no knowledge")

    @property
    def _is_stock_prompt(self) -> bool:
        return self.generation and not self.original

    @property
    def _labels(self) -> str:
        """The original's are lined up in another way, and so have another name."""
        return "lm_labels" if self.original else "labels"

    def row_lengths(self, encoded: pa.Table) -> dict[str, Array]:
        def items(name: str) -> Array:
            return Ragged.from_arrow(encoded[name]).lengths

        def longest(name: str) -> Array:
            return np.asarray(items(name).reshape(len(encoded), -1).max(axis=1))

        history = Ragged.from_arrow(encoded["history"]).merge(unnest(encoded["history"])[1]).lengths
        lengths = self._sequence_lengths(items("persona"), history, items("reply"))
        lengths["persona_candidate"] = len(self._candidate_opening) + longest("persona_candidates") + 2
        if self._has_knowledge:
            lengths |= {"knowledge_candidate": longest("knowledge_candidates") + 3, "paragraph": longest("paragraphs")}
        return lengths

    # What each model fills in.

    def _sequence_lengths(self, persona: Array, history: Array, reply: Array) -> dict[str, Array]:
        """Those of `_sequences`, from the lengths of its pieces."""
        raise NotImplementedError

    def _sequences(self, pieces: Pieces) -> Batch:
        raise NotImplementedError

    def _room(self) -> tuple[int, int | None]:
        """Tokens for persona and history, and for the reply. None where the reply shares the first."""
        raise NotImplementedError

    @property
    def _candidate_opening(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _describe_sequences(self, row: Row) -> dict[str, list[Span]]:
        raise NotImplementedError

    def _ragged(self, name: str, width: str) -> Column:
        return Column(name, shape=(width,), pad=IGNORED if name == self._labels else self._marks.pad)

    def _with_shared_columns(self, first: list[Column], knowledge: list[Column], last: list[Column]) -> list[Column]:
        """In the order of the original's tuples, and then where each row came from."""
        pad, slots = self._marks.pad, self.num_knowledge_candidates
        knowledge = [
            Column("knowledge_candidates", shape=(slots, "knowledge_candidate"), pad=pad),
            Column("knowledge_can_idx", shape=(slots,)),
            Column("knowledge_grounding"),
            Column("tot_knowledge", shape=(PARAGRAPHS, "paragraph"), pad=pad),
            *knowledge,
            Column("tot_knowledge_eos", shape=(PARAGRAPHS,)),
        ]
        return [
            self._ragged("input_ids", "input"),
            *([] if self.original else [Column("attention_mask", "int8", ("input",))]),
            Column("input_eos"),
            *first,
            Column("mc_token_ids"),
            Column("persona_candidates", shape=(PERSONA_CANDIDATES, "persona_candidate"), pad=pad),
            Column("persona_can_idx", shape=(PERSONA_CANDIDATES,)),
            Column("persona_grounding", shape=(PERSONA_CANDIDATES,)),
            *(knowledge if self._has_knowledge else []),
            self._ragged("reply", "reply"),
            self._ragged("dialog", "dialog"),
            *last,
            Column("dialogue_id", "string"),
            Column("dialogue_index", "int64"),
            Column("round"),
        ]

    def _segments(self, ids: Sequence[int], targets: int = 0) -> list[Span]:
        """Each speaker's segment in its own style, and the last `targets` tokens as those that carry loss."""
        ids, styles = self._unpadded(ids), list[Style]()
        style: Style = "plain"
        for token in ids:
            style = "second" if token == self._marks.human else "plain" if token == self._marks.machine else style
            styles.append(style)
        return styled(self.tokens, ids, styles[: len(ids) - targets] + ["target"] * targets)

    def _unpadded(self, ids: Sequence[int]) -> list[int]:
        return [token for token in ids if token != self._marks.pad]

    def describe_batch(self, batch: Batch) -> Measures:
        ids = batch["input_ids"]
        lengths = ids.lengths if isinstance(ids, Ragged) else batch["input_eos"] + 1
        labels: dict[str, Any] = {"persona used": (batch["persona_grounding"], ("no", "yes"))}
        if "knowledge_grounding" in batch:
            labels["right knowledge candidate"] = (batch["knowledge_grounding"], ())
        return Measures({"input tokens": (lengths, self.max_length)}, labels)

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        found = {"persona": class_rules(batch["persona_grounding"])}
        return found | ({"knowledge": class_rules(batch["knowledge_grounding"])} if self._has_knowledge else {})

    @property
    def _has_knowledge(self) -> bool:
        return "knowledge" in self.input_split.features or not self.input_split.features

    @cached_property
    def _marks(self) -> Marks:
        added = (self.tokens.backend.token_to_id(token) for token in SPECIAL_TOKENS)
        return Marks._make([*added, *map(self.tokens.id, ("bos", "eos", "pad"))])

    @cached_property
    def tokens(self) -> Tokenizer:
        return extended(load_tokenizer(self.tokenizer, self.do_lower_case), SPECIAL_TOKENS, PAD_TOKEN)

    def missing_columns(self, columns: Collection[str]) -> list[str]:
        wanted = self.needs + (_KNOWLEDGE if self.gold_knowledge else _KNOWLEDGE[:2] if "knowledge" in columns else ())
        return [name for name in wanted if name not in columns]


def targets_in(row: Row) -> int:
    """How many tokens of an output row carry the loss."""
    return sum(label != IGNORED for label in row["labels" if "labels" in row else "lm_labels"])


def _last_indices(items: Ragged, rows: int) -> Array:
    """The index of each list's last token; 0 for an empty paragraph, so that a model can still gather there."""
    return np.reshape(np.maximum(items.lengths - 1, 0), (rows, -1))
