"""Which of the answers to one message make pairs."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom.processing.toolkit import counted, skipped


class Votes(NamedTuple):
    """How far ahead a reply must be."""

    ratio: float
    gap: float


def pairs_among(answers: pa.Table, votes: Votes | None, most: int, counts: Counter[str]) -> Any:
    """The rows of the better answers, above those of their rivals. Each is compared with the `most` before it.

    With no `votes`, the scores are judgements, which owe nothing to time and count however little they differ.
    """
    groups, gists, scores, times = (answers[name].to_numpy() for name in ("rivals", "gist", "score", "when"))
    order = np.lexsort((scores, times * bool(votes), groups))
    groups, gists, scores, found = groups[order], gists[order], scores[order], [np.zeros((2, 0), np.int64)]
    sizes = np.unique(groups, return_counts=True)[1]
    for back in range(1, min(most + 1, sizes.max(initial=0))):
        later = back + np.flatnonzero(groups[back:] == groups[:-back])
        low, high = np.sort([scores[later], scores[later - back]], axis=0)
        is_clear = (high - low >= votes.gap) & (high >= low * votes.ratio) if votes else True
        reasons = {
            "equal answers": gists[later] == gists[later - back],
            "scores too close": ~((high > low) & is_clear),
            "the earlier reply has more votes": scores[later] < high,
        }
        reason = np.select(list(reasons.values()), list(reasons), "")
        for own, number in zip(*np.unique(reason[reason != ""], return_counts=True), strict=True):
            counts[counted(f"pairs left out: {own}")] += int(number)
        found.append(np.stack([later, later - back])[:, reason == ""])
    if (far := np.maximum(sizes - most - 1, 0)).any():
        counts[counted("pairs left out: beyond --max-rivals")] += int((far * (far + 1) // 2).sum())
    pairs, alone = np.hstack(found), int((sizes == 1).sum())
    counts[skipped("no rival")] += alone
    counts[skipped("no rival that is clearly better or worse")] += len(order) - alone - len(np.unique(pairs))
    return order[pairs]
