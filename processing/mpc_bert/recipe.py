"""MPC-BERT's settings, columns and steps."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pyarrow as pa

from turnloom._core.baselines import Rules
from turnloom._core.columns import Batch, Column
from turnloom._core.description import Description, Measures
from turnloom._core.draws import Draws, hash_rows
from turnloom._core.options import option
from turnloom._core.recipe import Row
from turnloom.errors import SettingsError
from turnloom.processing._shared.conversations import CONVERSATION_COLUMNS, ConversationRecipe, Conversations, to_column
from turnloom.processing._shared.labels import false_responses
from turnloom.processing.mpc_bert.describing import describe
from turnloom.processing.mpc_bert.rules import rules_of
from turnloom.processing.mpc_bert.trees import addressee_turns, two_threads
from turnloom.processing.mpc_bert.views import ALL_ISS_LABELS, POINTERS, SEQUENCES, VIEWS, Pool, Views
from turnloom.processing.toolkit.negatives import Negatives

Objective = Literal["mlm", "nsp", "rur", "iss", "pcd", "msur", "snd"]

_LINKS = {"addressees": {"pcd"}, "reply_to": {"rur", "pcd", "msur", "snd"}}
_SETTINGS_OF = {
    "masked_lm_prob": "mlm",
    "max_predictions_per_seq": "mlm",
    "max_predictions_per_seq_ar": "rur",
    "max_predictions_per_seq_sr": "iss",
    "max_predictions_per_seq_cd": "pcd",
    "max_utr_length": "msur",
    "whole_word_masking": "mlm",
}


@dataclass(frozen=True, kw_only=True)
class MpcBert(ConversationRecipe):
    """MPC-BERT's pretraining inputs: MLM, NSP, RUR, ISS, PCD, MSUR and SND."""

    name = "mpc-bert"
    needs = ("utterances", "speakers", "addressees", "reply_to")
    keyed_by = (*CONVERSATION_COLUMNS, "addressee_turns", "thread_marks", "thread_hash")

    shuffle: bool = option(True, "Shuffle the rows of the output, over all copies.")
    objectives: tuple[Objective, ...] = option(get_args(Objective), "The objectives to write columns for.")
    dupe_factor: int = option(10, "Copies of each conversation, each with its own masks and negatives.", minimum=1)
    masked_lm_prob: float = option(0.15, "The share of tokens that MLM predicts.", minimum=0, maximum=1)
    max_utr_length: int = option(30, "MSUR targets in a row, at most.", minimum=1)
    max_predictions_per_seq: int = option(25, "MLM targets in a row, at most.", minimum=1)
    max_predictions_per_seq_ar: int = option(4, "RUR targets in a row, at most.", minimum=1)
    max_predictions_per_seq_sr: int = option(2, "ISS targets in a row, at most.", minimum=1)
    max_predictions_per_seq_cd: int = option(2, "PCD triples in a row, at most.", minimum=1)
    whole_word_masking: bool = option(False, "Let MLM choose whole words, so that no target is half visible.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.objectives:
            raise SettingsError(f"--objectives needs at least one of {', '.join(get_args(Objective))}.")
        object.__setattr__(self, "objectives", tuple(name for name in get_args(Objective) if name in self.objectives))

    def missing_columns(self, columns: Collection[str]) -> list[str]:
        """Links are the labels of four objectives, and the others run without them."""
        idle = [name for name, users in _LINKS.items() if users.isdisjoint(self.objectives)]
        return [name for name in super().missing_columns(columns) if name not in idle]

    def columns(self) -> list[Column]:
        def view(name: str) -> list[Column]:
            return self._sequence_columns(*(f"{kind}_{name}" for kind in SEQUENCES)) if self._has_view(name) else []

        def targets(objective: str, width: int, *names: str) -> list[Column]:
            columns = [Column(name, "float32" if name.endswith("weights") else "int32", (width,)) for name in names]
            return columns if objective in self.objectives else []

        ar, sr, cd = self.max_predictions_per_seq_ar, self.max_predictions_per_seq_sr, self.max_predictions_per_seq_cd
        return [
            *view("mlm_nsp"),
            *targets("nsp", 1, "next_sentence_labels"),
            *targets("mlm", self.max_predictions_per_seq, "masked_lm_positions", "masked_lm_ids", "masked_lm_weights"),
            *([Column("cls_positions", "int32", (self.max_utr_num,))] if self._has_view("ar_msr_pcd") else []),
            *view("ar_msr_pcd"),
            *targets("rur", ar, "adr_recog_positions", "adr_recog_labels", "adr_recog_weights"),
            *targets("iss", sr, "masked_sr_positions", "masked_sr_labels", "masked_sr_weights"),
            *([Column(ALL_ISS_LABELS, "int8", (sr, self.max_utr_num))] if self._has_all_iss_labels else []),
            *targets("pcd", cd, *POINTERS, "pointer_cd_weights"),
            *view("msur"),
            *targets("msur", self.max_utr_length, "masked_sur_positions", "masked_sur_ids", "masked_sur_weights"),
            *view("snd"),
            *targets("snd", 1, "next_thread_labels"),
        ]

    def encode(self, batch: pa.Table) -> pa.Table:
        columns = self._encode_conversations(batch)
        talks = Conversations(pa.table(columns))
        parents = talks.matrix("reply_to")
        marks = two_threads(parents)
        return pa.table(
            columns
            | false_responses(batch, self.input_split)
            | {
                "addressee_turns": to_column(addressee_turns(talks.by_addressee()), np.int32),
                "thread_marks": to_column(marks, np.int8),
                "thread_hash": hash_rows(talks.turns().only(marks == 2).flat()),
            }
        )

    def assemble(self, batch: pa.Table, pool: Pool, draws: Draws) -> Batch:
        views = Views(self, batch, pool, draws)
        if self._has_view("mlm_nsp"):
            views.context_and_response()
        if self._has_view("ar_msr_pcd") or self._has_view("msur"):
            views.every_turn()
        if self._has_view("snd"):
            views.two_threads()
        return views.out

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        return describe(self, row, encoded)

    @property
    def copies_per_row(self) -> int:
        return self.dupe_factor

    def idle_settings(self) -> dict[str, str]:
        idle = {name: f"--objectives has no {its}" for name, its in _SETTINGS_OF.items() if its not in self.objectives}
        return super().idle_settings() | idle

    @property
    def assumes_reply(self) -> bool:
        return "nsp" in self.objectives

    @property
    def _has_all_iss_labels(self) -> bool:
        return not self.original and "iss" in self.objectives

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        return rules_of(batch)

    def _has_view(self, view: str) -> bool:
        return not VIEWS[view].isdisjoint(self.objectives)

    def make_pool(self, encoded: pa.Table) -> Pool:
        talks = Conversations(encoded)
        branching = np.flatnonzero(talks.matrix("thread_marks").any(axis=1))
        if "snd" in self.objectives and len(encoded) and not len(branching):
            others = ",".join(name for name in self.objectives if name not in ("msur", "snd")) or "mlm,nsp"
            raise SettingsError(
                f"SND needs a turn with two replies, and none of these {len(encoded):,} conversations of "
                f"{self.input_split.name} has one. Leave it out, as with --objectives {others}."
            )
        responses = Negatives(talks.values("response_hash"), talks.threads)
        return Pool(talks, responses, branching, Negatives(talks.values("thread_hash"), talks.threads, branching))

    def describe_batch(self, batch: Batch) -> Measures:
        labels = {"NSP": "next_sentence_labels", "SND": "next_thread_labels"}
        return self._measure_masks(
            batch,
            {f"{view} view": f"input_mask_{view}" for view in VIEWS if self._has_view(view)},
            {title: (batch[name], ("true", "random")) for title, name in labels.items() if name in batch},
        )
