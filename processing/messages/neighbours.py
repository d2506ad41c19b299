"""Conversations that no link explains: stretches of messages that follow one another in a topic."""

from typing import NamedTuple

import numpy as np

from turnloom._core.ragged import Array, Ragged

THREAD_TURNS = 50  # of a run of turns that counts as one thread, where no given link holds it together


class Timeline(NamedTuple):
    """The rows that can be turns, by topic and then in order, with their topics and times."""

    rows: Array
    topics: Array
    times: Array

    @classmethod
    def of(cls, is_turn: Array, topics: Array, times: Array) -> "Timeline":
        rows = np.flatnonzero(is_turn)
        rows = rows[np.argsort(topics[rows], kind="stable")]
        return cls(rows, topics[rows], times[rows])

    @property
    def opens_topic(self) -> Array:
        return np.asarray(np.diff(self.topics, prepend=-1) != 0)

    def follows_pause(self, pause: float) -> Array:
        return np.abs(np.diff(self.times, prepend=np.nan)) > pause


def windows(line: Timeline, is_linked: Array, limit: int, pause: float) -> Ragged:
    """Windows of the turns that are in no tree. Eight give six and two for a limit of 7, so that none is alone.

    A run of them ends at a pause, and at a turn of a tree, so that no window jumps over one.
    """
    places, opens, is_linked = np.arange(len(line.rows)), line.opens_topic, is_linked[line.rows]
    timed = np.maximum.accumulate(np.where(opens | ~np.isnan(line.times), places, 0))  # the last with a time
    opens_run = opens | line._replace(times=line.times[timed]).follows_pause(pause) | np.roll(is_linked, 1)
    found = runs(line.rows[~is_linked], opens_run[~is_linked])
    within, sizes = found.places, found.lengths[found.rows]
    has_one_left = (sizes % limit == 1) & (sizes > limit) & (limit > 2)
    opens_window = np.where(has_one_left & (within >= sizes - 2), within == sizes - 2, within % limit == 0)
    return runs(found.values, opens_window)


def thread_starts(line: Timeline, pause: float, most: int = THREAD_TURNS) -> Array:
    """For each place of the line, the first row of the run of turns that stands for its thread."""
    found = runs(line.rows, line.opens_topic | line.follows_pause(pause))
    return np.asarray(line.rows[np.arange(len(line.rows)) - found.places % most])


def runs(rows: Array, opens: Array) -> Ragged:
    """Each starts where `opens` is set."""
    return Ragged(rows, np.append(np.flatnonzero(opens), len(rows)))
