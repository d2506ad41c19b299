"""Tasks that choose one of a few things: an earlier turn, or a piece of knowledge."""

import logging
import math
from typing import Any

import numpy as np

from turnloom.errors import InputError
from turnloom.metrics._arrays import (
    Array,
    as_array,
    as_flags,
    as_scores,
    as_tuple,
    mean,
    refuse_nan,
    shaped_like,
    unpacked,
)


def addressee(scores: Any, labels: Any = None, positions: Any = None) -> dict[str, float]:
    """Score addressee recognition. A turn's best-scored earlier turn is right if it is any labelled one.

    Args:
        scores: For each conversation, a square of turn by earlier turn, flat or not. Later turns are ignored.
        labels: The recipe's `label_ids`.
        positions: Its `rsp_position`, only with `graph=True`. Scores and labels are then one row wide.

    Returns:
        `P@1` over all labelled turns, and `Acc`, the share of conversations with all of them right. `scored` counts
        the conversations, and `left_out` those with no label.

    Example:
        turnloom.metrics.addressee(scores, rows["label_ids"])["P@1"]
    """
    scores, labels, positions = unpacked(scores, labels, positions)
    if positions is not None:
        found = speaker(scores, labels, positions)
        return {"P@1": found["P@1"], "Acc": found["P@1"]} | found
    labels = as_flags(labels)
    turns = math.isqrt(math.prod(labels.shape[1:]))
    if labels.ndim < 2 or turns * turns != math.prod(labels.shape[1:]):
        raise InputError(f"Labels of the shape {labels.shape} are no squares. With graph=True, pass rsp_position too.")
    labels = labels.reshape(-1, turns, turns)
    right = _right_turn(shaped_like(as_scores(scores), labels), labels, np.arange(turns)[:, None])
    has_label = labels.any(axis=2)
    is_scored = has_label.any(axis=1)
    all_right = np.where(has_label, right, 1).prod(axis=1)
    return {"P@1": mean(right[has_label]), "Acc": mean(all_right[is_scored]), **_counts(is_scored)}


def speaker(scores: Any, labels: Any = None, positions: Any = None) -> dict[str, float]:
    """Score speaker identification. The response's best-scored earlier turn is right if it is any labelled one.

    Args:
        scores: For each conversation, one for each turn. Those from the response on are ignored.
        labels: The recipe's `label_ids`.
        positions: Its `rsp_position`.

    Returns:
        `P@1`. `scored` counts the conversations, and `left_out` those with no label.

    Example:
        turnloom.metrics.speaker(scores, rows["label_ids"], rows["rsp_position"])["P@1"]
    """
    scores, labels, positions = unpacked(scores, labels, positions)
    labels, positions = as_flags(labels), as_array(positions, "positions", "rsp_position")
    if labels.ndim != 2 or positions.size != len(labels):
        raise InputError(f"Labels of the shape {labels.shape} need one row, and one position, for each conversation.")
    right = _right_turn(shaped_like(as_scores(scores), labels), labels, positions.reshape(-1, 1))
    is_scored = labels.any(axis=1)
    return {"P@1": mean(right[is_scored]), **_counts(is_scored)}


def focus(
    persona_scores: Any,
    persona_labels: Any = None,
    knowledge_scores: Any = None,
    knowledge_labels: Any = None,
    *,
    threshold: float = 0.0,
) -> dict[str, float]:
    """Give FoCus's `persona_accuracy` and, where there is knowledge, `knowledge_accuracy`. Labels of -1 are left out.

    Args:
        persona_scores: For each row, a logit for each persona candidate. Each is a decision of its own.
        persona_labels: The recipe's `persona_grounding`.
        knowledge_scores: For each row, a score for each knowledge candidate. The best is chosen.
        knowledge_labels: The recipe's `knowledge_grounding`.
        threshold: A persona counts as used above this. Pass 0.5 for probabilities.

    Example:
        turnloom.metrics.focus([[2.0, -1.0]], [[1, 0]], [[0.1, 0.7, 0.2]], [1])
    """
    if hasattr(persona_scores, "predictions"):
        persona_labels, knowledge_labels, *_ = (*as_tuple(persona_scores.label_ids), None)
        persona_scores, knowledge_scores, *_ = (*as_tuple(persona_scores.predictions), None)
    labels = as_array(persona_labels, "persona_labels", "persona_grounding")
    scores = shaped_like(as_scores(persona_scores), labels)[labels != -1]
    refuse_nan(scores)
    if not threshold and scores.size and ((scores > 0) & (scores <= 1)).all() and (scores < 1).any():
        logging.getLogger("turnloom").warning("The persona scores look like probabilities. If so, pass threshold=0.5.")
    # Flags of 0 and 1 are decisions already, so a score at the threshold is no tie, but a persona that is not used.
    found = {"persona_accuracy": mean((scores > threshold) == as_flags(labels[labels != -1]))}
    if knowledge_scores is None and knowledge_labels is None:
        return found
    scores, answers = as_scores(knowledge_scores), as_array(knowledge_labels, "knowledge_labels", "knowledge_grounding")
    if scores.ndim != 2 or answers.size != len(scores) or not np.isin(answers, range(-1, scores.shape[1])).all():
        raise InputError(f"Knowledge scores of the shape {scores.shape} need the index of one candidate for each row.")
    labels = answers.reshape(-1, 1) == np.arange(scores.shape[1])
    return found | {"knowledge_accuracy": mean(_right(scores, labels, np.True_)[labels.any(axis=1)])}


def _right_turn(scores: Array, labels: Array, turns: Array) -> Array:
    is_earlier = np.arange(labels.shape[-1]) < turns
    if (labels & ~is_earlier).any():
        raise InputError("A label names a turn that is not earlier. Pass the recipe's own label_ids and rsp_position.")
    return _right(scores, labels, is_earlier)


def _right(scores: Array, labels: Array, is_allowed: Any) -> Array:
    """The share of labelled ones among the best-scored choices of the last axis."""
    refuse_nan(np.where(is_allowed & labels.any(axis=-1, keepdims=True), scores, 0))
    is_best = is_allowed & (scores == np.where(is_allowed, scores, -np.inf).max(axis=-1, keepdims=True))
    share: Array = (is_best & labels).sum(axis=-1) / np.maximum(is_best.sum(axis=-1), 1)
    return share


def _counts(is_scored: Array) -> dict[str, float]:
    return {"scored": int(is_scored.sum()), "left_out": int((~is_scored).sum())}
