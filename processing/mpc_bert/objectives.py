"""The objectives that choose targets at random. Each fills its zeroed outputs from the left, with weight 1.

Inputs are matrices of row by token or row by turn. `keys` holds each row's source of random numbers.
"""

from typing import Any, cast

import numpy as np

from turnloom._core.draws import pick
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array

# NumPy scalars, because numba compiles a helper again for each Python literal that it is called with.
_FIRST, _SECOND, _SAME, _OTHER = cast(Any, (*np.array([0, 1]), np.True_, np.False_))


@kernel
def choose_replies(parents: Array, keys: Array, scratch: Array, turns: Array, labels: Array, weights: Array) -> None:
    """Reply-to utterance recognition: choose turns, whose labels are their parents.

    With parents [-1, 0, 0], turn 2 may be chosen, and its label is then 0.
    """
    for row in range(len(parents)):
        replies = 0
        for turn in range(parents.shape[1]):
            if parents[row, turn] >= 0:
                scratch[replies] = turn
                replies += 1
        for slot in range(min(replies, turns.shape[1])):
            turn = pick(scratch, slot, replies, keys, row)
            turns[row, slot], labels[row, slot], weights[row, slot] = turn, parents[row, turn], 1


@kernel
def _repeated(kinds: Array, row: int, found: Array) -> int:
    """List the kinds that two or more turns of a row have, and return their number. Kind 0 is none."""
    size = 0
    for turn in range(kinds.shape[1]):
        earlier = 0
        for other in range(turn):
            earlier += kinds[row, other] == kinds[row, turn]
        if kinds[row, turn] and earlier == 1:
            found[size] = kinds[row, turn]
            size += 1
    return size


@kernel
def _turns_of(kinds: Array, row: int, kind: int, wanted: bool, found: Array) -> int:
    """List the turns of a kind, or with `wanted` false those of any other, and return their number."""
    size = 0
    for turn in range(kinds.shape[1]):
        if kinds[row, turn] and (kinds[row, turn] == kind) == wanted:
            found[size] = turn
            size += 1
    return size


@kernel
def hide_speakers(
    speakers: Array,
    turn_starts: Array,
    turn_ends: Array,
    keys: Array,
    scratch: Array,
    token_speakers: Array,
    turns: Array,
    labels: Array,
    weights: Array,
) -> None:
    """Identical speaker searching: hide who said a turn, and point at an earlier turn by the same person.

    With speakers [1, 2, 1], turn 2 may be hidden, and its label is then 0.
    """
    people, theirs = scratch[0], scratch[1]
    for row in range(len(speakers)):
        repeaters = _repeated(speakers, row, people)
        for slot in range(min(repeaters, turns.shape[1])):
            size = _turns_of(speakers, row, pick(people, slot, repeaters, keys, row), _SAME, theirs)
            one, other = pick(theirs, _FIRST, size, keys, row), pick(theirs, _SECOND, size, keys, row)
            hidden = max(one, other)
            turns[row, slot], labels[row, slot], weights[row, slot] = hidden, min(one, other), 1
            for at in range(turn_starts[row, hidden], turn_ends[row, hidden]):
                token_speakers[row, at] = 0


@kernel
def choose_pointers(
    pairs: Array, targets: Array, parents: Array, keys: Array, scratch: Array, pointers: Array, weights: Array
) -> None:
    """Pointer consistency distinction: two turns with one speaker and addressee, and a reply with another pair.

    `pairs` numbers each turn's speaker and addressee, and is 0 for a turn that takes no part. The two positives point
    at their `targets`, the addressee's latest earlier turn. The negative points at its parent.
    """
    kinds, found = scratch[0], scratch[1]
    for row in range(len(pairs)):
        repeated = _repeated(pairs, row, kinds)
        for slot in range(min(repeated, weights.shape[1])):
            pair = pick(kinds, slot, repeated, keys, row)
            size = _turns_of(pairs, row, pair, _OTHER, found)
            if size == 0:
                break
            negative = pick(found, _FIRST, size, keys, row)
            pointers[2, 0, row, slot], pointers[2, 1, row, slot] = negative, parents[row, negative]
            size = _turns_of(pairs, row, pair, _SAME, found)
            for which in range(2):
                turn = pick(found, which, size, keys, row)
                pointers[which, 0, row, slot], pointers[which, 1, row, slot] = turn, targets[row, turn]
            weights[row, slot] = 1


@kernel
def mask_shared_turn(
    parents: Array,
    turn_starts: Array,
    turn_ends: Array,
    mask: int,
    keys: Array,
    scratch: Array,
    ids: Array,
    positions: Array,
    labels: Array,
    weights: Array,
) -> None:
    """Masked shared utterance restoration: mask one turn that has several replies, from its CLS on.

    With parents [-1, 0, 0], that is turn 0.
    """
    for row in range(len(parents)):
        shared = 0
        for turn in range(parents.shape[1]):
            replies = 0
            for later in range(turn, parents.shape[1]):
                replies += parents[row, later] == turn
            scratch[shared] = turn
            shared += replies > 1
        if shared:
            turn = pick(scratch, _FIRST, shared, keys, row)
            for slot in range(min(turn_ends[row, turn] - turn_starts[row, turn], positions.shape[1])):
                at = turn_starts[row, turn] + slot
                positions[row, slot], labels[row, slot], weights[row, slot] = at, ids[row, at], 1
                ids[row, at] = mask
