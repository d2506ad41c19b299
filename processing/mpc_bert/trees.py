"""What the objectives need to know of a reply tree. Every array is row by turn."""

import numpy as np

from turnloom._core.ragged import Array


def _shared_turns(parents: Array) -> Array:
    """The turns with several replies: of parents [-1, 0, 0, 1], turn 0."""
    replies = (parents[:, :, None] == np.arange(parents.shape[1])).sum(axis=1)
    is_shared: Array = replies > 1
    return is_shared


def two_threads(parents: Array) -> Array:
    """1 and 2 mark the two longest threads under the first turn to be shared, in order; 0 marks the rest.

    Parents [-1, 0, 0, 0, 3] give [0, 1, 0, 2, 2]. A row with no shared turn is all 0.
    """
    rows, slots = np.arange(len(parents)), np.arange(parents.shape[1])
    is_sibling = (parents >= 0) & _shared_turns(parents)[rows[:, None], parents]
    fork = parents[rows, is_sibling.argmax(axis=1)]
    heads = np.full(parents.shape, -1)  # the first turn of each turn's thread
    for turn in slots:
        inherited = np.where(parents[:, turn] >= 0, heads[rows, parents[:, turn]], -1)
        heads[:, turn] = np.where(is_sibling[:, turn] & (parents[:, turn] == fork), turn, inherited)
    sizes = (heads[:, :, None] == slots).sum(axis=1)
    longest = np.sort(np.argsort(-sizes, axis=1, kind="stable")[:, :2], axis=1)
    marks: Array = (heads == longest[:, :1]) + 2 * (heads == longest[:, 1:])
    return marks


def addressee_turns(is_theirs: Array) -> Array:
    """The addressee's latest earlier turn, or -1: speakers [1, 2, 1] who address [-1, 1, 2] give [-1, 0, 1]."""
    latest: Array = np.where(is_theirs, np.arange(is_theirs.shape[2]), -1).max(axis=2)
    return latest


def earlier_turns_by(speakers: Array, turns: Array) -> Array:
    """For each of a row's chosen turns, flags for the earlier turns of its speaker. Turn 0 has none."""
    is_theirs: Array = np.take_along_axis(speakers, turns, axis=1)[:, :, None] == speakers[:, None, :]
    return is_theirs & (np.arange(speakers.shape[1]) < turns[:, :, None])
