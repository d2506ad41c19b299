"""The four inputs that a conversation becomes, each with the targets of its objectives."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch
from turnloom._core.counts import changed, targets_of, truncated
from turnloom._core.draws import Draws
from turnloom._core.ragged import Array
from turnloom.processing._shared.conversations import Conversations
from turnloom.processing._shared.sequences import Sequences, Turns, truncate, turn_by_turn, turn_ends
from turnloom.processing.mpc_bert.objectives import (
    choose_pointers,
    choose_replies,
    hide_speakers,
    mask_shared_turn,
)
from turnloom.processing.mpc_bert.trees import earlier_turns_by
from turnloom.processing.toolkit.masking import mask_tokens
from turnloom.processing.toolkit.negatives import Negatives

if TYPE_CHECKING:
    from turnloom.processing.mpc_bert.recipe import MpcBert

VIEWS = {"mlm_nsp": {"mlm", "nsp"}, "ar_msr_pcd": {"rur", "iss", "pcd"}, "msur": {"msur"}, "snd": {"snd"}}
SEQUENCES = ("input_ids", "input_mask", "segment_ids", "speaker_ids")
ALL_ISS_LABELS = "masked_sr_all_labels"
POINTERS = tuple(f"pointer_cd_positions_{end}{number}" for number in (1, 2, 3) for end in ("spk", "adr"))


class Pool(NamedTuple):
    talks: Conversations
    responses: Negatives
    branching: Array
    second_threads: Negatives


class Views:
    """Assembles one batch. Each method adds its columns to `out`."""

    def __init__(self, recipe: "MpcBert", batch: pa.Table, pool: Pool, draws: Draws) -> None:
        self.recipe, self.pool, self.draws = recipe, pool, draws
        self.talks = Conversations(batch)
        self.turns = self.talks.turns()
        self.rows, self.width = len(batch), recipe.max_seq_length
        self.cls, self.sep, self.pad = (recipe.tokens.id(role) for role in ("cls", "sep", "pad"))
        self.was_cut = np.zeros(self.rows, bool)
        self.out: Batch = {truncated("too many tokens"): self.was_cut}

    def context_and_response(self) -> None:
        """For MLM and NSP: each context turn after its own CLS, then SEP, the true or a random response, SEP."""
        context, response = self.turns.split_last()
        responder = self.turns.last_speaker
        if "nsp" in self.recipe.objectives:
            others = self._negatives("nsp", self.pool.responses, self.talks.values("response_hash"), self.talks.threads)
            response = response.swapped(others >= 0, self.pool.talks.turns(others).split_last()[1])
            response.speakers[:] = responder[:, None]
            self.out["next_sentence_labels"] = (others >= 0)[:, None]
        marks = self.recipe._pair_marks
        room = self.width - context.present.sum(axis=1) - len(marks.middle) - len(marks.closing)
        context, response = self._truncate("mlm_nsp", context, response, room)
        view = Sequences(self.rows, self.width, self.pad)
        view.add_turns(context, opener=self.cls)
        view.add_marks(marks.middle)
        view.add_turns(response, segment=1)
        view.add_marks(marks.closing, responder)
        if "mlm" in self.recipe.objectives:
            recipe, keys = self.recipe, self.draws.keys("mlm")
            view.ids, positions, labels, weights = mask_tokens(
                view.ids,
                view.mask,
                recipe.tokens,
                keys,
                share=recipe.masked_lm_prob,
                limit=recipe.max_predictions_per_seq,
                whole_words=recipe.whole_word_masking,
            )
            self.out |= {"masked_lm_positions": positions, "masked_lm_ids": labels, "masked_lm_weights": weights}
            self.out[targets_of("MLM")] = weights
        self._add_view("mlm_nsp", *view.matrices)

    def every_turn(self) -> None:
        """For RUR, ISS, PCD and MSUR: every turn after its own CLS, then one SEP."""
        keys = self.draws.keys("truncate every turn")
        view, starts, was_cut = turn_by_turn(self.turns, self.width, self.cls, self.sep, self.pad, keys)
        self.was_cut |= was_cut
        ends = turn_ends(starts, self.turns.last, view.lengths)
        self.out["cls_positions"] = starts

        recipe, speakers = self.recipe, view.speakers.copy()
        parents, scratch = self._matrix("reply_to"), np.empty((2, recipe.max_utr_num), np.int64)
        if "msur" in recipe.objectives:
            names = ("masked_sur_positions", "masked_sur_ids", "masked_sur_weights")
            targets = self._targets("msur", recipe.max_utr_length, *names)
            ids, mask = view.ids.copy(), recipe.tokens.id("mask")
            mask_shared_turn(parents, starts, ends, mask, self.draws.keys("msur"), scratch[0], ids, *targets)
            self._add_view("msur", ids, view.mask, view.segments, view.speakers)
        if "rur" in recipe.objectives:
            names = ("adr_recog_positions", "adr_recog_labels", "adr_recog_weights")
            targets = self._targets("rur", recipe.max_predictions_per_seq_ar, *names)
            choose_replies(parents, self.draws.keys("rur"), scratch[0], *targets)
        if "iss" in recipe.objectives:
            names = ("masked_sr_positions", "masked_sr_labels", "masked_sr_weights")
            targets = self._targets("iss", recipe.max_predictions_per_seq_sr, *names)
            hide_speakers(self._matrix("speakers"), starts, ends, self.draws.keys("iss"), scratch, speakers, *targets)
            if recipe._has_all_iss_labels:
                self.out[ALL_ISS_LABELS] = earlier_turns_by(self.talks.speakers, targets[0])
        if "pcd" in recipe.objectives:
            limit, latest = recipe.max_predictions_per_seq_cd, self._matrix("addressee_turns")
            pairs = (self._matrix("speakers") << 8 | self._matrix("addressees")) * ((parents >= 0) & (latest >= 0))
            pointers, weights = np.zeros((3, 2, self.rows, limit), np.int32), np.zeros((self.rows, limit), np.float32)
            choose_pointers(pairs, latest, parents, self.draws.keys("pcd"), scratch, pointers, weights)
            self.out |= dict(zip(POINTERS, pointers.reshape(6, self.rows, limit), strict=True))
            self.out["pointer_cd_weights"] = self.out[targets_of("PCD")] = weights
        self._add_view("ar_msr_pcd", view.ids, view.mask, view.segments, speakers)

    def two_threads(self) -> None:
        """For SND: CLS, a thread, SEP, then its sibling under the first shared turn or a random thread, SEP."""
        pool, marks = self.pool, self.talks.matrix("thread_marks")
        borrows = marks.max(axis=1) == 0
        lenders = pool.branching[self.draws.integers("snd lender", len(pool.branching))]
        pool_marks = pool.talks.matrix("thread_marks")
        turns = self.turns.swapped(borrows, pool.talks.turns(lenders)) if borrows.any() else self.turns
        marks = np.where(borrows[:, None], pool_marks[lenders], marks)
        truths = np.where(borrows, pool.talks.values("thread_hash")[lenders], self.talks.values("thread_hash"))
        threads = self.talks.threads
        if threads is not None and pool.talks.threads is not None:
            threads = np.where(borrows, pool.talks.threads[lenders], threads)
        others = self._negatives("snd", pool.second_threads, truths, threads)
        second = turns.only(marks == 2).swapped(others >= 0, pool.talks.turns(others).only(pool_marks[others] == 2))
        view = Sequences(self.rows, self.width, self.pad)
        opening, *endings = self.recipe._pair_marks
        room = self.width - sum(map(len, self.recipe._pair_marks))
        view.add_marks(opening)
        for segment, thread in enumerate(self._truncate("snd", turns.only(marks == 1), second, room)):
            # A random thread keeps its own speaker numbers. Even renumbered, they would show how many turns it has.
            if not self.recipe.original:
                thread = replace(thread, speakers=np.zeros_like(thread.speakers))
            view.add_turns(thread, segment)
            view.add_marks(endings[segment], thread.last_speaker)
        self._add_view("snd", *view.matrices)
        self.out["next_thread_labels"] = (others >= 0)[:, None]
        self.out[changed("SND taken from a conversation that branches")] = borrows

    def _negatives(self, objective: str, negatives: Negatives, truths: Array, threads: Array | None) -> Array:
        """A pool row for half of the rows, and -1 for the rest."""
        wanted = self.draws.uniform(objective) < 0.5
        drawn = negatives.draw(truths, self.draws.keys(f"{objective} negative"), threads, np.where(wanted, 0, -1))
        self.out[changed(f"{objective.upper()} pair left true for want of a negative")] = wanted & (drawn < 0)
        self.out[targets_of(objective.upper())] = np.ones(self.rows, bool)
        return drawn

    def _truncate(self, view: str, first: Turns, second: Turns, room: int | Array) -> tuple[Turns, Turns]:
        first, second, was_cut = truncate(first, second, room, self.draws.keys(f"truncate {view}"))
        self.was_cut |= was_cut
        return first, second

    def _targets(self, objective: str, limit: int, *names: str) -> tuple[Array, Array, Array]:
        """Zeroed positions, labels and weights, already entered under their names."""
        shape = (self.rows, limit)
        arrays = np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        self.out |= dict(zip(names, arrays, strict=True))
        self.out[targets_of(objective.upper())] = arrays[2]
        return arrays

    def _matrix(self, name: str) -> Array:
        return self.talks.matrix(name).astype(np.int64)

    def _add_view(self, view: str, *matrices: Array) -> None:
        self.out |= {f"{name}_{view}": matrix for name, matrix in zip(SEQUENCES, matrices, strict=True)}
