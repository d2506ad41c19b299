"""Response selection: where the true candidates of each context are ranked."""

from typing import Any

import numpy as np

from turnloom.errors import InputError
from turnloom.metrics._arrays import Array, as_array, as_flags, as_scores, mean, refuse_nan, shaped_like, unpacked

_CUTOFFS = (1, 2, 5)


def ranking(scores: Any, labels: Any = None, groups: Any = None) -> dict[str, float]:
    """Score the ranking of each context's candidates.

    Args:
        scores: One for each candidate, higher for a likelier one. Two for each are the logits of false and true.
        labels: 1 for a true response, and 0 for a false one.
        groups: Equal for the candidates of one context, which may stand in any order: `ctx_id` or `group`.

    Returns:
        `MAP`, `MRR` and `P@1`, and the mean number of `candidates`, on which they all depend. For k of 1, 2 and 5,
        where a group has more candidates than that, `R@k` is the share of a group's positives in its top k, and
        `hit@k` says whether any is there. `R2@1` is the mean over every pair of a positive and a negative of one
        group. `scored` counts the groups, and `left_out` those with no positive.

    Example:
        turnloom.metrics.ranking([0.2, 0.9, 0.5], [0, 1, 0], [7, 7, 7])["MRR"]
    """
    scores, labels, groups = unpacked(scores, labels, groups)
    scores, labels, groups = as_scores(scores), as_flags(labels), as_array(groups, "groups", "ctx_id or group")
    if labels.ndim == 1 and scores.shape == (len(labels), 2):
        scores = scores[:, 1] - scores[:, 0]
    if groups.size != labels.size:
        raise InputError(f"There are {groups.size:,} groups for {labels.size:,} labels. Give each candidate's group.")
    scores, labels = shaped_like(scores, labels).ravel(), labels.ravel()
    refuse_nan(scores)
    names, groups = np.unique(groups.ravel(), return_inverse=True)
    has_positive = np.bincount(groups, labels) > 0
    kept = has_positive[groups]
    ranked = _Ranked(scores[kept], labels[kept], (np.cumsum(has_positive) - 1)[groups[kept]])
    found = ranked.metrics()
    return found | {"scored": int(has_positive.sum()), "left_out": len(names) - int(has_positive.sum())}


class _Ranked:
    """Each array has one value for each place of each group's ranking. A tie is a run of places with one score."""

    def __init__(self, scores: Array, labels: Array, groups: Array) -> None:
        order = np.lexsort((-scores, groups))
        scores, labels, self.group = scores[order], labels[order], groups[order]
        starts_tie = np.ones(len(scores), bool)
        starts_tie[1:] = (scores[1:] != scores[:-1]) | (self.group[1:] != self.group[:-1])
        tie, places = np.cumsum(starts_tie) - 1, np.arange(len(scores))
        group_start, tie_start = np.searchsorted(self.group, self.group), places[starts_tie][tie]
        earlier_positives = np.cumsum(labels) - labels

        self.rank, self.place_in_tie = places - group_start + 1, places - tie_start
        self.group_size, self.group_positives = _totals(self.group, labels)
        self.tie_size, self.tie_positives = _totals(tie, labels)
        self.positives_above = earlier_positives[tie_start] - earlier_positives[group_start]

    def metrics(self) -> dict[str, float]:
        is_positive, is_first_positive = self.tie_positives / self.tie_size, self._first_positive()
        recalled = is_positive / self.group_positives
        # Given that a place holds a positive, the tie's other positives are spread evenly over its other places.
        before_in_tie = self.place_in_tie * (self.tie_positives - 1) / np.maximum(self.tie_size - 1, 1)
        precision = (self.positives_above + before_in_tie + 1) / self.rank
        # Any model has all positives among all candidates. With nothing to score, each figure is there, as NaN.
        cutoffs = [k for k in _CUTOFFS if not len(self.rank) or k < self.rank.max()]
        return {
            "MAP": self._by_group(recalled * precision),
            "MRR": self._by_group(is_first_positive / self.rank),
            "P@1": self._by_group(is_positive * (self.rank == 1)),
            "R2@1": self._pairs_in_order(is_positive),
            **{f"R@{k}": self._by_group(recalled * (self.rank <= k)) for k in cutoffs},
            **{f"hit@{k}": self._by_group(is_first_positive * (self.rank <= k)) for k in cutoffs},
            "candidates": mean(np.bincount(self.group)),
        }

    def _first_positive(self) -> Array:
        """The chance that a place holds the first positive: the share of the tie's orders with the others after it."""
        others, later = self.tie_positives - 1, self.tie_size - self.place_in_tie - 1
        possible = (self.positives_above == 0) & (others >= 0) & (others <= later)
        log_factorials = np.cumsum(np.log(np.arange(self.tie_size.max(initial=0) + 1).clip(1)))

        def log_choices(size: Array, chosen: Array) -> Any:
            size, chosen = size[possible], chosen[possible]
            return log_factorials[size] - log_factorials[chosen] - log_factorials[size - chosen]

        chances = np.zeros(len(possible))
        chances[possible] = np.exp(log_choices(later, others) - log_choices(self.tie_size, self.tie_positives))
        return chances

    def _pairs_in_order(self, is_positive: Array) -> float:
        negatives = self.group_size - self.group_positives
        negatives_above = self.rank - 1 - self.place_in_tie - self.positives_above
        beaten = negatives - negatives_above - (self.tie_size - self.tie_positives) / 2
        pairs = (is_positive * negatives).sum()
        return float((is_positive * beaten).sum() / pairs) if pairs else float("nan")

    def _by_group(self, values: Array) -> float:
        return mean(np.bincount(self.group, values))


def _totals(runs: Array, labels: Array) -> tuple[Array, Array]:
    """For each place, the size of its run and the positives in it."""
    return np.bincount(runs)[runs], np.bincount(runs, labels).astype(np.int64)[runs]
