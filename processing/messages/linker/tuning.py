"""Tuning the network to one chat, on the links that its people gave.

People link only replies, so those alone would teach that every message is one. The chat's other messages are
therefore examples too, whose targets are the network's own probabilities.
"""

from typing import NamedTuple

import numpy as np

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array
from turnloom.processing.messages.linker.candidates import PAIR_FEATURES
from turnloom.processing.messages.linker.log import LEVELS, MESSAGE_FEATURES, Log
from turnloom.processing.messages.linker.network import Scored

FEWEST_LINKS, MOST_LINKS = 250, 3000  # the first ones, so that a longer export is tuned alike

_HELD_BACK = 0.2
_EPOCHS, _RATE, _PRIOR = 2, 0.05, 1.0
_FEATURES = PAIR_FEATURES + MESSAGE_FEATURES


class Tuned(NamedTuple):
    """For each scored message: its likeliest parent or -1, that one's probability, and whether it was held back."""

    parents: Array
    scores: Array
    is_held_back: Array


def tuned(log: Log, places: Array, scored: Scored, given: Array) -> Tuned:
    """`given` has the parent of each of the places, or -1."""
    linked = np.flatnonzero(given >= 0)
    end, is_held_back = linked[int(len(linked) * (1 - _HELD_BACK))], given >= 0
    is_held_back[:end] = False
    others = np.flatnonzero(given[:end] < 0)
    step = -(-len(others) // MOST_LINKS) or 1  # each of a sample stands for so many
    examples = np.concatenate([linked[linked < end], others[::step]])
    examples = examples[np.argsort(examples * 0.6180339887 % 1)]  # an order that mixes early and late ones
    # A parent that is no candidate gives slot 0, which lowers the scores of all that are.
    labels = np.where(given < 0, -1, (scored.candidates == given[:, None]).argmax(axis=1))
    slots, scores = np.zeros(len(places), np.int64), np.zeros(len(places), np.float32)
    _tune(log.features, places, scored, labels, np.tile(examples, _EPOCHS), step, slots, scores)
    return Tuned(scored.candidates[np.arange(len(places)), slots], scores, is_held_back)


@kernel
def _tune(
    messages: Array,
    places: Array,
    scored: Scored,
    labels: Array,
    examples: Array,
    step: int,
    slots: Array,
    scores: Array,
) -> None:
    """Fit an offset to the logit for each level of each feature, with AdaGrad, and then score every message.

    The features are the pair's and the candidate's, or for "starts a thread" the message's own.
    """
    candidates, pairs, logits = scored
    offsets = np.zeros((_FEATURES + MESSAGE_FEATURES) * LEVELS)
    squares, levels = np.full(len(offsets), _PRIOR), np.zeros((logits.shape[1], _FEATURES), np.uint64)
    odds, own_odds = np.zeros(logits.shape[1]), np.zeros(logits.shape[1])
    for turn in range(len(examples) + len(places)):
        row, size = examples[turn] if turn < len(examples) else turn - len(examples), 0
        while size < logits.shape[1] and (size == 0 or candidates[row, size] >= 0):
            place, first = (candidates[row, size], PAIR_FEATURES) if size else (places[row], _FEATURES)
            for feature in range(PAIR_FEATURES):
                levels[size, feature] = feature * LEVELS + pairs[row, size, feature]
            for feature in range(MESSAGE_FEATURES):
                levels[size, PAIR_FEATURES + feature] = (first + feature) * LEVELS + messages[place, feature]
            offset = 0.0
            for feature in range(_FEATURES):
                offset += offsets[levels[size, feature]]
            own_odds[size], odds[size] = np.exp(logits[row, size]), np.exp(logits[row, size] + offset)
            size += 1
        total, own_total = odds[:size].sum(), own_odds[:size].sum()
        if turn >= len(examples):
            slots[row] = odds[:size].argmax()
            scores[row] = odds[slots[row]] / total
            continue
        for slot in range(size):
            target = own_odds[slot] / own_total if labels[row] < 0 else 1.0 * (slot == labels[row])
            gradient = (odds[slot] / total - target) * (step if labels[row] < 0 else 1)
            for feature in range(_FEATURES if abs(gradient) > 0.01 else 0):
                level = levels[slot, feature]
                squares[level] += gradient * gradient
                offsets[level] -= _RATE * gradient / np.sqrt(squares[level])
