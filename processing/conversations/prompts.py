"""The prompts of held-out rows, and the training rows that start with one of them."""

import numpy as np

from turnloom._core.draws import combine, hash_rows
from turnloom._core.ragged import Array, Ragged
from turnloom.processing.conversations.wording import Wording

_FEWEST_WORDS, _FEWEST_IN_A_QUESTION = 3, 6


def openings(batch: Wording) -> Ragged:
    """For each row, a hash of its first turn, one of its first two, and so on up to its whole context."""
    turns = batch.turns
    totals = np.cumsum(np.append(np.uint64(0), combine(hash_rows(batch.words), turns.places)))
    return Ragged(totals[1:] - totals[turns.offsets[turns.rows]], turns.offsets).head(turns.lengths - 1)


class Prompts:
    """A row's prompt is its context. Its first turn is one too, unless other rows start with that same instruction."""

    def __init__(self) -> None:
        self._found = [np.zeros((0, 2), np.uint64)]

    def add(self, batch: Wording) -> None:
        starts, found = openings(batch), []
        for hashes, turns, fewest in [
            (starts.tail(1), batch.turns.head(starts.lengths), _FEWEST_WORDS),
            (starts.head(1), batch.turns.head(1), _FEWEST_IN_A_QUESTION),
        ]:
            found.append(hashes.pad(1)[:, 0] * (turns.sums(batch.words.lengths[turns.values]) >= fewest))
        self._found.append(np.stack(found, axis=1))

    def by_row(self) -> Array:
        """Two hashes a row, with 0 for none."""
        found = np.concatenate(self._found)
        _, kinds, sizes = np.unique(found[:, 1], return_inverse=True, return_counts=True)
        found[sizes[kinds] > 1, 1] = 0
        return found


def are_among(values: Array, ordered: Array) -> Array:
    return np.asarray((values != 0) & (ordered.searchsorted(values, "right") > ordered.searchsorted(values)))
