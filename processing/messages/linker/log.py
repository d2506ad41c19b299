"""What the linker knows of each message by itself: its shape, its author's habits, and where its words stood before.

A feature looks at most twelve messages ahead, so that a longer export of a chat gives its earlier part the same ones.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, matches
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, numbers, one_chunk
from turnloom.processing.messages.link import latest_before
from turnloom.processing.messages.linker.naming import BY_A_FIRST_PART, FIRST, WITHIN, People, find_names
from turnloom.processing.messages.linker.words import words_of
from turnloom.processing.messages.neighbours import Timeline
from turnloom.processing.messages.roster import Roster

LEVELS = 16  # every feature is a number below this
UNKNOWN = LEVELS - 1
MESSAGE_FEATURES = 24
_EDGES = [1, 2, 3, 4, 5, 7, 10, 15, 23, 36, 61, 121, 361, 1441]
SCALE = np.searchsorted(_EDGES, np.arange(_EDGES[-1] + 1), "right")  # a count's level, which is about its logarithm

_AHEAD = 12  # messages
_MINUTE = 60e6
_QUESTION = "[?？؟]"


class Log(NamedTuple):
    """The messages of a `Timeline`, in its order. A place is an index into these arrays, and -1 is none."""

    starts: Array  # the first place of its topic
    speakers: Array
    minutes: Array
    own_before: Array  # the place of its author's last message
    named: Array  # two speakers
    namings: Array  # how it names them
    next_named: Array  # whom its author names next
    next_namer: Array  # who next names its author
    features: Array
    word_offsets: Array  # which words are its own. The rest is by word.
    word_before: Array  # the last earlier word with that stem
    word_places: Array
    rarities: Array


def log_of(messages: pa.Table, line: Timeline, roster: Roster) -> Log:
    """This reads `raw_text`, in which the names still stand, and `mentions`."""
    places, people = np.arange(len(line.rows)), People.of(messages, line.rows, roster)
    starts = np.maximum.accumulate(np.where(line.opens_topic, places, 0))
    texts = pc.utf8_trim_whitespace(one_chunk(messages["raw_text"]).cast(STRING).take(line.rows))
    words, names = words_of(texts, people.names)
    before = latest_before(people.speakers, people.speakers, places)
    before[before < starts] = -1

    earlier, owners, rarities = (np.empty(len(words.stems), kind) for kind in (np.int64, np.int32, np.int8))
    word_counts, turn_counts = np.zeros((len(places), 2), np.int32), np.zeros((len(places), 10), np.int32)
    kinds = words.stems.max(initial=0) + 1
    _weigh_words(starts, words.offsets, words.stems, kinds, earlier, owners, rarities, word_counts)
    named, namings = find_names(people, names, words, rarities, starts)
    minutes, (next_named, next_namer) = np.floor(line.times / _MINUTE), np.full((2, len(places)), -1)
    features = np.empty((len(places), MESSAGE_FEATURES), np.uint8)
    log = Log(
        starts,
        people.speakers,
        minutes,
        before,
        named,
        namings,
        next_named,
        next_namer,
        features,
        words.offsets,
        earlier,
        owners,
        rarities,
    )
    _count_turns(log, words.stems, kinds, turn_counts)
    columns = [*_shapes(texts), *_habits(log), *_level(word_counts).T, *_level(turn_counts).T]
    features[:] = np.array(columns, np.uint8).T
    return log


def _shapes(texts: pa.Array) -> list[Array]:
    def kind_of(characters: pa.Array, *patterns: str) -> Array:
        coded = characters.dictionary_encode()
        found = np.select([matches(coded.dictionary, own) for own in patterns], np.arange(1, len(patterns) + 1))
        return found[numbers(coded.indices)]

    first, last = pc.utf8_slice_codeunits(texts, 0, 1), pc.utf8_slice_codeunits(texts, -1)
    return [
        _level(numbers(pc.utf8_length(texts)) // 4),
        matches(texts, _QUESTION) + 2 * matches(texts, "://") + 4 * matches(texts, r'[/="]|\d\.\d'),
        kind_of(first, r"\p{Lu}", r"[\pL\pM]", r"\pN", "[!/]", "[:;=]", "[*^]", "[(.…]"),
        kind_of(last, _QUESTION, "[.。…]", "[!！]", "[:,：，]", "[)(]", r"[\pL\pM]", r"\pN"),
    ]


def _habits(log: Log) -> list[Array]:
    """Whom it names, how long its author and the channel were silent, and how usual it is there to name somebody."""
    places, before, named = np.arange(len(log.starts)), log.own_before, log.named[:, 0]
    is_address, back = log.namings[:, 0] >= FIRST, np.maximum(places - 1000, log.starts)
    addresses = np.cumsum(is_address)

    def minutes_since(earlier: Array) -> Array:
        gaps = np.where(earlier < log.starts, log.minutes + np.inf, np.abs(log.minutes - log.minutes[earlier]))
        return np.where(np.isnan(gaps), UNKNOWN, _level(np.nan_to_num(gaps)))

    names_again = (named[before] >= 0) + 2 * (named >= 0) + ((named >= 0) & (named == named[before]))
    return [
        _level(np.maximum(np.diff(log.word_offsets) - is_address, 0)),
        log.namings[:, 0] + 6 * (log.named[:, 1] >= 0),
        np.where(before < 0, 0, 1 + names_again),
        np.where(before < 0, UNKNOWN, _level(places - before)),
        minutes_since(before),
        minutes_since(places - 1),
        minutes_since(np.maximum(places - 20, log.starts)),
        np.minimum(20 * (addresses - addresses[back]) // (places - back + 20), 7),
    ]


def _level(counts: Array) -> Array:
    return np.asarray(SCALE[np.minimum(counts, len(SCALE) - 1).astype(np.int64)])


@kernel
def _weigh_words(
    starts: Array,
    offsets: Array,
    stems: Array,
    kinds: int,
    befores: Array,
    places: Array,
    rarities: Array,
    counts: Array,
) -> None:
    """A word's rarity, from 0 to 7, grows with the messages so far over those that had it.

    `counts` are of a message's words that were not said lately, and of the rare ones that were.
    """
    latest, uses = np.full(kinds, -1), np.zeros(kinds, np.int64)
    for place in range(len(starts)):
        first, seen = offsets[starts[place]], place - starts[place] + 200
        for word in range(offsets[place], offsets[place + 1]):
            stem, places[word] = stems[word], place
            before = latest[stem] if latest[stem] >= first else -1
            if before >= offsets[place]:  # it counts once in a message
                befores[word], rarities[word] = -1, 0
                continue
            uses[stem] = uses[stem] + 1 if before >= 0 else 1
            rarity = max(SCALE[min(seen // uses[stem], 360)] - 5, 0)
            befores[word], rarities[word], latest[stem] = before, rarity, word
            is_new = before < 0 or place - places[before] > 60
            counts[place, 0] += is_new
            counts[place, 1] += not is_new and rarity >= 5


@kernel
def _count_turns(log: Log, stems: Array, kinds: int, counts: Array) -> None:
    """What each message's author did before and does next. This also fills `next_named` and `next_namer`.

    The first word stands in for a list of greetings and thanks: the chat itself shows how often that word came from
    a newcomer, went on from its author's own message, or followed a message that named its author.
    """
    starts, speakers, named, namings = log.starts, log.speakers, log.named, log.namings
    turns, naming_share, since_named, exchanges, opened, opening_shares, to_own, to_namer = 0, 1, 2, 3, 4, 5, 8, 9
    times_naming, named_at = np.zeros(len(starts), np.int64), np.full(speakers.max() + 1, -1)
    openers = np.full((kinds, 5), -1)  # the topic for which it counts, its uses, and those of each kind
    for place in range(len(starts)):
        speaker, before, start = speakers[place], log.own_before[place], starts[place]
        is_new, was_named = before < 0 or place - before > 100, named_at[speaker] > max(before, start - 1)
        if before >= 0:
            counts[place, turns] = counts[before, turns] + 1
            times_naming[place] = times_naming[before] + (namings[before, 0] >= WITHIN)
        counts[place, naming_share] = (10 * times_naming[place] + 4) // (counts[place, turns] + 2)
        counts[place, since_named] = place - named_at[speaker] if was_named else 0
        counts[place, exchanges] = 0 if is_new else counts[before, exchanges] + was_named
        if namings[place, 0] >= BY_A_FIRST_PART:
            named_at[named[place, 0]] = place
        word = log.word_offsets[place] + (namings[place, 0] >= FIRST)
        if word < log.word_offsets[place + 1]:
            stem, goes_on = stems[word], before >= 0 and place - before <= 2 and not was_named
            if openers[stem, 0] != start:
                openers[stem, 0], openers[stem, 1], openers[stem, 2], openers[stem, 3], openers[stem, 4] = (
                    start,
                    0,
                    0,
                    0,
                    0,
                )
            counts[place, opened] = openers[stem, 1]
            for kind, holds in enumerate((is_new, goes_on, was_named)):
                counts[place, opening_shares + kind] = (20 * openers[stem, 2 + kind] + 12) // (openers[stem, 1] + 3)
                openers[stem, 2 + kind] += holds
            openers[stem, 1] += 1
        for later in range(min(place + _AHEAD, len(starts) - 1), place, -1):
            if starts[later] == start and speakers[later] == speaker:
                counts[place, to_own] = later - place
                if named[later, 0] >= 0:
                    log.next_named[place] = named[later, 0]
            elif starts[later] == start and named[later, 0] == speaker:
                counts[place, to_namer], log.next_namer[place] = later - place, speakers[later]
