"""Choosing the messages that could be a message's parent, and describing each such pair."""

from typing import NamedTuple

import numpy as np

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array
from turnloom.processing.messages.linker.log import SCALE, UNKNOWN, Log

SLOTS = 20  # for a message's candidates. The first stands for "starts a thread".
PAIR_FEATURES = 20
FARTHEST = 100  # messages back

_NO_PAIR = UNKNOWN - 1
# The feature that tells whether the candidate's author is named (1 to 6), another is (7), or it is our own (from 8).
RELATION = 5
# By its level, the kind of pair: 0 for "starts a thread", 1 for our own message, 2 for a named person's, 3 for others.
KINDS = np.array([3, 2, 2, 2, 2, 2, 2, 3, 1, 1, 1, 1, 0, 0, 0, 0])


class Forest(NamedTuple):
    """The links so far. For each place: its parent, the author of that, its thread's first message, and the score."""

    parents: Array
    answered: Array
    roots: Array
    scores: Array

    @classmethod
    def of(cls, size: int) -> "Forest":
        return cls(np.full(size, -1), np.full(size, -1), np.full(size, -1), np.zeros(size, np.float32))


class Scratch(NamedTuple):
    """What `describe_candidates` adds up for a message. An entry by speaker or root starts with that one's place."""

    by_distance: Array  # the sum and the greatest of the rarities of the words in common, and who has answered it
    by_speaker: Array  # their later messages, what those are, and the rarities in common with all of theirs
    by_root: Array  # the rarities in common with the thread

    @classmethod
    def of(cls, log: Log) -> "Scratch":
        shapes = [(FARTHEST + 1, 3), (log.speakers.max() + 1, 4), (len(log.speakers), 2)]
        return cls(*(np.full(shape, -1, np.int32) for shape in shapes))


@kernel
def describe_candidates(log: Log, forest: Forest, scratch: Scratch, place: int, candidates: Array, pairs: Array) -> int:
    """Fill `candidates`, nearest first, and their features in `pairs`. Returns the number of slots used.

    "We" are the message's author, and "they" are the candidate's.
    """
    speakers, named, namings, minutes = log.speakers, log.named, log.namings, log.minutes
    word_offsets, word_before, word_places, rarities = log.word_offsets, log.word_before, log.word_places, log.rarities
    (parents, answered, roots, _), (near, people, threads) = forest, scratch
    oldest, us, before = max(log.starts[place], place - FARTHEST), speakers[place], log.own_before[place]
    called, also_called = named[place, 0], named[place, 1]
    next_named, next_namer = log.next_named[place], log.next_namer[place]
    next_speaker = speakers[place + 1] if place + 1 < len(speakers) and log.starts[place + 1] <= place else -1
    partner, our_parent, our_root = (answered[before], parents[before], roots[before]) if before >= 0 else (-1, -1, -1)
    last_called, earlier = -1, before
    while earlier >= oldest and last_called < 0:
        last_called, earlier = named[earlier, 0], log.own_before[earlier]

    near[:] = 0
    our_rarities = most_shared = 0
    for word in range(word_offsets[place], word_offsets[place + 1]):
        earlier, rarity = word_before[word], rarities[word]
        our_rarities += rarity
        while rarity and earlier >= word_offsets[oldest]:
            other, earlier = word_places[earlier], word_before[earlier]
            near[place - other, 0] += rarity
            near[place - other, 1] = max(near[place - other, 1], rarity)
            most_shared, them, root = max(most_shared, near[place - other, 0]), speakers[other], roots[other]
            if people[them, 0] != place:
                people[them, 0], people[them, 1], people[them, 2], people[them, 3] = place, 0, 0, 0
            people[them, 3] += rarity
            threads[root, 1] = rarity + (threads[root, 1] if threads[root, 0] == place else 0)
            threads[root, 0] = place

    candidates[0], pairs[0] = -1, _NO_PAIR
    pairs[0, 6] = SCALE[min(most_shared // 2, 60)]
    size, ours, between, calls = 1, 0, 0, 0
    for other in range(place - 1, oldest - 1, -1):
        distance, them, parent, whom = place - other, speakers[other], parents[other], named[other, 0]
        if people[them, 0] != place:
            people[them, 0], people[them, 1], people[them, 2], people[them, 3] = place, 0, 0, 0
        later, shared, is_ours = people[them, 1], near[distance, 0], them == us
        naming = namings[place, 0] if them == called else 6 if them == also_called else 0
        names_us = (whom == us) | (named[other, 1] == us)
        is_to_us = names_us | ((answered[other] == us) & ~is_ours)
        between += later == 0
        if (
            (distance <= 3)
            | (is_ours & (later < 3))
            | ((naming > 0) & (later < 5))
            | (is_to_us & (calls < 3))
            | ((later == 0) & (between <= 6))
            | ((later < 2) & ((them == partner) | (them == last_called) | (them == next_namer)))
            | ((shared >= 10) & (distance <= 40))
        ):
            gap, root, has_whom = abs(minutes[place] - minutes[other]), roots[other], whom >= 0
            candidates[size] = other
            # Where it stands.
            pairs[size, 0] = SCALE[distance]
            pairs[size, 1] = UNKNOWN if np.isnan(gap) else SCALE[int(min(gap, len(SCALE) - 1))]
            pairs[size, 2], pairs[size, 3], pairs[size, 4] = SCALE[later], SCALE[ours], SCALE[between]
            # Who names whom, now, before and soon after.
            pairs[size, RELATION] = 8 + min(later, 3) if is_ours else naming if naming or called < 0 else 7
            to_another = has_whom * (7 + (whom == called) + 2 * (whom == last_called))
            pairs[size, 7] = namings[other, 0] if whom == us else 6 if names_us else to_another
            pairs[size, 8] = (them == last_called) + 2 * (them == partner) + 4 * (other == our_parent)
            pairs[size, 9] = (them == next_named) + 2 * (them == next_namer) + 4 * (them == next_speaker)
            pairs[size, 10] = has_whom * ((whom == next_named) + 2 * (whom == next_namer) + 4 * (whom == partner))
            pairs[size, 11], pairs[size, 12] = people[them, 2], min(calls, 3) + 4 * is_to_us
            # The links so far.
            what = (
                0 if parent < 0 else 1 if answered[other] == them else 2 + (answered[other] == us) + (parent == before)
            )
            pairs[size, 13] = what + 5 * (parent >= 0 and answered[other] == called)
            pairs[size, 14] = near[distance, 2]
            pairs[size, 15] = (root == our_root) + 2 * (speakers[root] == us) + 4 * (speakers[root] == them)
            # Words in common with it, with its author and with its thread.
            pairs[size, 6], pairs[size, 16] = SCALE[min(shared // 2, 60)], near[distance, 1]
            pairs[size, 17] = 10 * shared // (our_rarities + 2)
            pairs[size, 18] = SCALE[min(people[them, 3] // 2, 60)]
            pairs[size, 19] = SCALE[min(threads[root, 1] // 2, 60)] if threads[root, 0] == place else 0
            size += 1
            if size == SLOTS:
                break
        ours, calls = ours + is_ours, calls + is_to_us
        people[them, 1] += 1
        people[them, 2] |= is_to_us + 2 * ((whom >= 0) & ~names_us) + 4 * (parent < 0)
        if parent >= oldest:
            near[place - parent, 2] |= (1 if is_ours else 2 if answered[other] == them else 4) + 8 * (them == called)
    return size
