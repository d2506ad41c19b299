"""What simple rules score without reading the text. `turnloom.check` reports it as the figure to beat."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from turnloom import metrics
from turnloom._core.ragged import Array

Metric: TypeAlias = Callable[..., Mapping[str, float]]


class Rule(NamedTuple):
    """One batch of a rule's guesses and the truth, for `Recipe.baselines`.

    Args:
        metric, arrays: Its figures are `metric(*arrays)`, once the arrays of all batches are joined.

    Example:
        Rule(lambda are_right: {"accuracy": float(are_right.mean())}, (guesses == labels,))
    """

    metric: Metric
    arrays: tuple[Array, ...]


Rules: TypeAlias = dict[str, Rule]


def ranking_rules(metric: Metric, scores: Mapping[str, Array], *truth: Array) -> Rules:
    """Chance is what a constant scorer gets."""
    constant = np.zeros(next(iter(scores.values())).shape, bool)
    return {name: Rule(metric, (own, *truth)) for name, own in {"chance": constant, **scores}.items()}


def response_rules(lengths: Array, labels: Array, groups: Array) -> Rules:
    lengths, labels, groups = (values[labels >= 0] for values in (lengths.astype(np.int64), labels, groups))
    labels = labels > 0
    scores = {"the longest response": lengths, "the shortest response": -lengths}
    return ranking_rules(metrics.ranking, scores, labels, groups)


def addressee_scores(speakers: Array) -> dict[str, Array]:
    """From the speakers as row by turn, scores as row by turn by earlier turn."""
    by_another = speakers[:, :, None] != speakers[:, None, :]
    recency = np.broadcast_to(np.arange(1, speakers.shape[1] + 1, dtype=np.int16), by_another.shape)
    return {"the previous turn": recency, "the latest turn by someone else": recency * by_another}


def speaker_scores(speakers: Array, turns: Array) -> dict[str, Array]:
    """For one turn of each row, whose speaker is hidden: a score for each earlier turn."""
    slots = np.arange(speakers.shape[1], dtype=np.int16)
    previous = speakers[np.arange(len(turns)), turns - 1]
    return {
        "the previous turn": slots == turns[:, None] - 1,
        "the latest turn not by the previous speaker": (slots + 1) * (speakers != previous[:, None]),
    }


def class_rules(labels: Array, **features: Array) -> Rules:
    """For labels from 0 up. Each feature is a number for each row, and is for labels of 0 and 1."""
    labels = labels.ravel().astype(np.int64)
    tables = {f"a table of the {name.replace('_', ' ')}": Rule(_table, (own, labels)) for name, own in features.items()}
    return {"the commonest label": Rule(_commonest, (labels[labels >= 0],)), **tables}


def share_right(credit: Array) -> dict[str, float]:
    """The metric of a `Rule` that gives each row a `credit` from 0 to 1."""
    return {"accuracy": float(credit.mean())}


def _commonest(labels: Array) -> dict[str, float]:
    return share_right(labels == np.bincount(labels).argmax())


def _table(features: Array, labels: Array) -> dict[str, float]:
    """Each half of the rows is answered with the label that its feature has more often in the other half."""
    distinct, kinds = np.unique(features, return_inverse=True)
    half, signs = (np.arange(len(labels)) >= len(labels) // 2).astype(np.int64), 2 * labels - 1
    votes = np.bincount(2 * kinds + half, signs, 2 * len(distinct))
    return share_right((1 + np.sign(votes[2 * kinds + 1 - half]) * signs) / 2)
