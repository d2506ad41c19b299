"""How far MPC-BERT's objectives can be solved from speaker ids, positions and lengths."""

import numpy as np

from turnloom import metrics
from turnloom._core.baselines import (
    Rule,
    Rules,
    addressee_scores,
    class_rules,
    ranking_rules,
    share_right,
    speaker_scores,
)
from turnloom._core.columns import Batch
from turnloom._core.draws import hash_rows
from turnloom._core.ragged import Array, Ragged
from turnloom.processing.mpc_bert.views import ALL_ISS_LABELS, POINTERS


def rules_of(batch: Batch) -> dict[str, Rules]:
    found = {}
    if "next_sentence_labels" in batch:
        lengths = batch["segment_ids_mlm_nsp"].sum(axis=1)
        found["NSP"] = class_rules(batch["next_sentence_labels"], length_of_the_response=lengths)
    if "cls_positions" in batch:
        shown = np.take_along_axis(batch["speaker_ids_ar_msr_pcd"], batch["cls_positions"], axis=1)
    if "adr_recog_weights" in batch:
        rows, turns, labels = _targets(batch, "adr_recog")
        scores = {name: own[rows, turns] for name, own in addressee_scores(shown).items()}
        found["RUR"] = ranking_rules(metrics.speaker, scores, labels, turns)
    if "masked_sr_weights" in batch:
        rows, turns, labels = _targets(batch, "masked_sr")
        if ALL_ISS_LABELS in batch:
            labels = batch[ALL_ISS_LABELS][batch["masked_sr_weights"] > 0] > 0
        found["ISS"] = ranking_rules(metrics.speaker, speaker_scores(shown[rows], turns), labels, turns)
    if "pointer_cd_weights" in batch:
        found["PCD"] = _pointer_rules(batch, shown)
    if "next_thread_labels" in batch:
        found["SND"] = class_rules(batch["next_thread_labels"], speaker_ids=_speaker_pattern(batch))
    return found


def _targets(batch: Batch, prefix: str) -> tuple[Array, Array, Array]:
    """Each target's row and turn, and a flag for each turn that says whether it is the label."""
    used, slots = batch[f"{prefix}_weights"] > 0, np.arange(batch["cls_positions"].shape[1])
    return np.nonzero(used)[0], batch[f"{prefix}_positions"][used], batch[f"{prefix}_labels"][used][:, None] == slots


def _pointer_rules(batch: Batch, shown: Array) -> Rules:
    used = batch["pointer_cd_weights"] > 0
    ends = np.reshape([np.take_along_axis(shown, batch[name], axis=1)[used] for name in POINTERS], (3, 2, used.sum()))
    # An id that ISS has hidden is 0, and clashes with none.
    same, other = (((ends[0] != pointer) & (ends[0] > 0) & (pointer > 0)).sum(axis=0) for pointer in ends[1:])
    return {
        "chance": Rule(share_right, (np.full(len(same), 0.5),)),
        "the pointer whose speaker ids clash less": Rule(share_right, ((1 + np.sign(other - same)) / 2,)),
    }


def _speaker_pattern(batch: Batch) -> Array:
    """A number for who follows whom in SND's two threads."""
    speakers = batch["speaker_ids_snd"] * (1 - 2 * batch["segment_ids_snd"])
    is_new = np.diff(speakers, axis=1, prepend=0) != 0
    return hash_rows(Ragged.from_lengths(speakers[is_new], is_new.sum(axis=1)))
