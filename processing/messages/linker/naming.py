"""Who speaks in a log, and whom each message names, with or without a mark such as `@`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import codes_of, pair_codes
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, numbers, offsets_of, one_chunk
from turnloom.processing.messages.linker.words import Words
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.table import anonymous_apart, first_mentions

# How a message names somebody, from the weakest sign to the surest. A part is a name's first five letters.
BY_A_PART, BY_A_FIRST_PART, WITHIN, FIRST, MARKED = range(1, 6)

_RECENT = 300  # messages, within which somebody must have spoken to be named with no mark
_RARE = 3  # a part of a name counts only in a word of this rarity


class People(NamedTuple):
    """Each message's speaker and the first whom it mentions, as numbers that no two chats share; and their names."""

    speakers: Array
    mentioned: Array
    names: pa.Array
    owners: Array

    @classmethod
    def of(cls, messages: pa.Table, rows: Array, roster: Roster) -> "People":
        chats, columns = roster.chats[rows], [messages["speaker"].take(rows), first_mentions(messages).take(rows)]
        codes = anonymous_apart(np.concatenate(codes_of(*columns, roster.turns["speaker"], roster.names["speaker"])))
        owners = [chats, chats, numbers(roster.turns["chat"]), numbers(roster.names["chat"])]
        speakers, marked, known = np.split(pair_codes(np.concatenate(owners), codes), [len(rows), 2 * len(rows)])
        mentioned = np.where(marked <= speakers.max(), marked, -1)  # no mention is like one of somebody who is silent
        names = pa.concat_arrays([one_chunk(roster.turns["speaker"]), one_chunk(roster.names["name"])])
        return cls(speakers, mentioned, names, known)


def find_names(people: People, names: Words, words: Words, rarities: Array, starts: Array) -> tuple[Array, Array]:
    """For each message, up to two speakers whom it names, or -1, and how it names them."""
    # A name is known by its first word, and by the last one of its first chunk, which has that chunk's words joined.
    chunks = Ragged(names.chunks, names.offsets)
    lengths = chunks.sums(chunks.values == 0)
    order = np.flatnonzero(lengths)
    order = order[np.argsort(people.owners[order], kind="stable")]
    first, last = names.offsets[order], names.offsets[order] + lengths[order] - 1
    keys = np.column_stack([names.wholes[last], names.stems[first], names.stems[last]])
    offsets = offsets_of(np.bincount(people.owners[order], minlength=people.speakers.max() + 1))
    found, kinds = np.empty((len(starts), 4), np.int64), max(words.wholes.max(initial=0), keys.max(initial=0)) + 1
    latest = np.full((2, max(kinds, words.stems.max(initial=0) + 1)), -1)
    _find(people.speakers, people.mentioned, starts, words, rarities, keys, offsets, latest, found)
    return np.ascontiguousarray(found[:, :2]), np.ascontiguousarray(found[:, 2:])


@kernel
def _find(
    speakers: Array,
    mentioned: Array,
    starts: Array,
    words: Words,
    rarities: Array,
    keys: Array,
    key_offsets: Array,
    latest: Array,
    found: Array,
) -> None:
    """`latest` has, by word and by stem, the last message of somebody with that name. Of two, that one is meant."""
    wholes, stems, chunks, offsets = words
    for place in range(len(starts)):
        speaker, oldest = speakers[place], max(starts[place], place - _RECENT)
        one, other, best, second = -1, -1, 0, 0
        if mentioned[place] >= 0 and mentioned[place] != speaker:
            one, best = mentioned[place], MARKED
        for word in range(offsets[place], offsets[place + 1]):
            said, how = latest[0, wholes[word]], FIRST if chunks[word] == 0 else WITHIN
            if said < oldest and rarities[word] >= _RARE:
                said, how = latest[1, stems[word]], BY_A_FIRST_PART if chunks[word] == 0 else BY_A_PART
            if said < oldest or speakers[said] == speaker:
                continue
            if speakers[said] == one:
                best = max(best, how)
            elif how > best:
                one, best, other, second = speakers[said], how, one, best
            elif how > second:
                other, second = speakers[said], how
        found[place, 0], found[place, 1], found[place, 2], found[place, 3] = one, other, best, second
        for name in range(key_offsets[speaker], key_offsets[speaker + 1]):
            latest[0, keys[name, 0]] = latest[1, keys[name, 1]] = latest[1, keys[name, 2]] = place
