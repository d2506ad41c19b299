"""Scoring each message's candidates, in the order of the log, so that each choice knows the links before it."""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array
from turnloom.processing.messages.linker.candidates import (
    FARTHEST,
    KINDS,
    PAIR_FEATURES,
    RELATION,
    SLOTS,
    Forest,
    Scratch,
    describe_candidates,
)
from turnloom.processing.messages.linker.log import LEVELS, MESSAGE_FEATURES, Log

WIDTH, SECOND_WIDTH = 32, 32  # of the two hidden layers

_KINDS = KINDS.max() + 1
_ROWS = max(MESSAGE_FEATURES, PAIR_FEATURES)


class Weights(NamedTuple):
    """The first layer is a sum of one vector for each feature's level: the reply's, the candidate's and the pair's.

    Each kind of pair has a second layer and an output of its own.
    """

    replies: Array
    candidates: Array
    pairs: Array
    second: Array
    second_bias: Array
    output: Array


class Scored(NamedTuple):
    """Of some messages: the place of each candidate or -1, the pairs' features, and the network's logits."""

    candidates: Array
    features: Array
    logits: Array


@functools.cache
def shipped_weights() -> Weights:
    with (resources.files(__package__) / "weights.npz").open("rb") as file, np.load(file) as arrays:
        return Weights(*(arrays[name].astype(np.float32) for name in Weights._fields))


class Decoder:
    """Goes through a log once. `given` has the places of the parents that are known, which stay."""

    def __init__(self, log: Log, weights: Weights, given: Array) -> None:
        self._log, self._given, self._done, self._scratch = log, given, 0, Scratch.of(log)
        self._weights, self.forest = Weights(*map(np.ravel, weights)), Forest.of(len(given))

    def score(self, stop: int, is_wanted: Array) -> tuple[Array, Scored]:
        """Go on up to this place. Returns the wanted places among those, and their scores."""
        places = self._done + np.flatnonzero(is_wanted[self._done : stop])
        shape = (len(places) + 1, SLOTS)  # the last row is for the messages that are not wanted
        features, logits = np.zeros((*shape, PAIR_FEATURES), np.uint8), np.full(shape, -np.inf, np.float32)
        found = Scored(np.full(shape, -1, np.int32), features, logits)
        _decode(self._log, self._weights, self._given, is_wanted, self._done, stop, self.forest, self._scratch, found)
        self._done = stop
        return places, Scored(*(part[:-1] for part in found))


@kernel
def _decode(
    log: Log,
    weights: Weights,
    given: Array,
    is_wanted: Array,
    start: int,
    stop: int,
    forest: Forest,
    scratch: Scratch,
    found: Scored,
) -> None:
    """Every sum has a fixed order, so that no batch size or number of threads changes a link, as with BLAS.

    The loops over units take their length from an array and have unsigned indices. Only such ones are vectorized.
    """
    (replies, candidates, pairs, second, second_bias, output), (chosen, features, logits) = weights, found
    width, second_width, ring = np.uint64(len(second) // len(output)), np.uint64(len(output) // _KINDS), FARTHEST + 1
    # The first layer's sums for the latest messages as candidates, and then zeros for "starts a thread".
    as_candidates, as_reply = np.zeros((ring + 1) * WIDTH, np.float32), np.empty(WIDTH, np.float32)
    hidden, top, rows = np.empty(WIDTH, np.float32), np.empty(SECOND_WIDTH, np.float32), np.empty(_ROWS, np.uint64)
    zero, row = np.float32(0), 0
    for place in range(max(start - FARTHEST, 0) if start < stop else stop, stop):
        for feature in range(MESSAGE_FEATURES):
            rows[feature] = (feature * LEVELS + log.features[place, feature]) * WIDTH
        own = np.uint64(place % ring * WIDTH)
        for unit in range(width):
            one = other = zero
            for feature in range(MESSAGE_FEATURES):
                one, other = one + replies[rows[feature] + unit], other + candidates[rows[feature] + unit]
            as_reply[unit], as_candidates[own + unit] = one, other
        if place < start:
            continue
        parent, at, best = given[place], row if is_wanted[place] else len(logits) - 1, np.float32(-np.inf)
        row += is_wanted[place]
        size = 0
        if is_wanted[place] or parent < 0:
            size = describe_candidates(log, forest, scratch, place, chosen[at], features[at])
        for slot in range(size):
            own = np.uint64((chosen[at, slot] % ring if slot else ring) * WIDTH)
            for feature in range(PAIR_FEATURES):
                rows[feature] = (feature * LEVELS + features[at, slot, feature]) * WIDTH
            for unit in range(width):
                total = as_reply[unit] + as_candidates[own + unit]
                for feature in range(PAIR_FEATURES):
                    total += pairs[rows[feature] + unit]
                hidden[unit] = max(total, zero)
            kind = np.uint64(KINDS[features[at, slot, RELATION]] * SECOND_WIDTH)
            for unit in range(second_width):
                total = second_bias[kind + unit]
                for below in range(WIDTH):
                    total += hidden[below] * second[np.uint64(below * _KINDS * SECOND_WIDTH) + kind + unit]
                top[unit] = max(total, zero) * output[kind + unit]
            logit = zero
            for unit in range(SECOND_WIDTH):
                logit += top[unit]
            logits[at, slot] = logit
            if logit > best and given[place] < 0:
                best, parent = logit, chosen[at, slot]
        odds = 0.0
        for slot in range(size):
            odds += np.exp(logits[at, slot] - best)
        forest.scores[place] = 1 / odds if given[place] < 0 else 1
        forest.parents[place], forest.roots[place] = parent, forest.roots[parent] if parent >= 0 else place
        forest.answered[place] = log.speakers[parent] if parent >= 0 else -1
