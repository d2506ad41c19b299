"""From a table of messages to each one's likeliest parent, with a score that suits its kind of chat."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.counts import Counts, counted
from turnloom._core.ragged import Array, numbers, run_starts
from turnloom._core.tables import NOTICE
from turnloom.processing.messages.linker.log import Log, log_of
from turnloom.processing.messages.linker.naming import FIRST, WITHIN
from turnloom.processing.messages.linker.network import Decoder, shipped_weights
from turnloom.processing.messages.linker.tuning import FEWEST_LINKS, MOST_LINKS, Tuned, tuned
from turnloom.processing.messages.neighbours import Timeline
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.table import has_text, is_kind, microseconds, topic_numbers

CONFIDENT = 0.7
TUNED, DISTRUSTED = counted("chats that the linker was tuned on"), counted("chats whose tuned linker was too imprecise")
PREDICTED_LINKS, HELD_BACK = counted("predicted links"), counted("held-back links")
HELD_BACK_GUESSED, HELD_BACK_RIGHT = counted("held-back links predicted"), counted("held-back links predicted rightly")

# On IRC, 13 to 40% of the messages start with somebody's name, and in the messengers that were measured, 0 to 4%.
_ADDRESSES_ON_IRC = 0.08
# A messenger's scores are multiplied by this for the kinds of link that do not prove three quarters right there.
# docs/benchmarks.md has the figures.
_UNPROVEN = 0.5
_PRECISE_ENOUGH, _ENOUGH_TO_JUDGE = 0.8, 20  # of the held-back links that are predicted


class Predicted(NamedTuple):
    """The rows that answer some other, with its row and the score."""

    rows: Array
    parents: Array
    scores: Array


def predict(messages: pa.Table, is_wanted: Array, roster: Roster, counts: Counts) -> Predicted:
    """For the wanted messages, which are whole topics. Those that have a parent keep it, and teach the network."""
    line = line_of(messages, is_wanted)
    if not len(line.rows):
        return Predicted(line.rows, line.rows, np.zeros(0, np.float32))
    log, given, chats = log_of(messages, line, roster), given_places(messages, line), roster.chats[line.rows]
    decoder, is_scored = Decoder(log, shipped_weights(), given), np.zeros(len(given), bool)
    is_on_irc = (np.bincount(chats, log.namings[:, 0] >= FIRST) >= _ADDRESSES_ON_IRC * np.bincount(chats))[chats]
    found: list[tuple[Array, Array, Array]] = []
    starts = run_starts(chats)
    stops, has_enough = (
        np.append(starts[1:], len(chats)),
        np.add.reduceat(given >= 0, starts, dtype=int) >= FEWEST_LINKS,
    )
    for start, stop in zip(starts[has_enough], stops[has_enough], strict=True):
        is_linked = given[start:stop] >= 0
        is_scored[start:stop] = ~is_linked | (np.cumsum(is_linked) <= MOST_LINKS)
        places, scored = decoder.score(stop, is_scored)
        own = tuned(log, places, scored, given[places])
        is_unproven = (log.speakers[own.parents] == log.speakers[places]) & ~is_on_irc[places]
        own = own._replace(scores=own.scores * np.where(is_unproven, _UNPROVEN, 1))
        found.append((places, own.parents, own.scores * _judged(own, given[places], counts)))
    decoder.score(len(given), is_scored)
    parents = decoder.forest.parents
    scores = decoder.forest.scores * np.where(_are_unproven(log, parents) & ~is_on_irc, _UNPROVEN, 1)
    for places, own_parents, own_scores in found:
        parents[places], scores[places] = own_parents, own_scores
    is_new = (given < 0) & (parents >= 0)
    return Predicted(line.rows[is_new], line.rows[parents[is_new]], scores[is_new].astype(np.float32))


def remarks_on(counts: Counts) -> list[str]:
    found = [f"{counts[PREDICTED_LINKS]:,} predicted links are sure enough to be used."] * bool(counts[PREDICTED_LINKS])
    if counts[TUNED]:
        guessed, right = counts[HELD_BACK_GUESSED], counts[HELD_BACK_RIGHT]
        found.append(
            f"the linker was tuned on the links of {counts[TUNED]:,} chat{'s' * (counts[TUNED] > 1)}. Of "
            f"{counts[HELD_BACK]:,} that were held back, it predicts {guessed:,} with a score of {CONFIDENT} or more"
            + (f", and {right / guessed:.0%} of those rightly." if guessed else ".")
        )
    return found + [f"the scores in {counts[DISTRUSTED]:,} of them were lowered, for too many errors."] * bool(
        counts[DISTRUSTED]
    )


def line_of(messages: pa.Table, is_wanted: Array | bool = True) -> Timeline:
    """What people sent, pictures included, less the replies to another topic, as in a thread of Slack."""
    topics, parents = topic_numbers(messages), numbers(messages["parent_row"])
    is_sent = (has_text(messages) | numbers(messages["speaker"].is_valid())) & ~is_kind(messages, NOTICE)
    stays = (parents < 0) | (topics[parents] == topics)
    return Timeline.of(is_sent & stays & is_wanted, topics, microseconds(messages))


def given_places(messages: pa.Table, line: Timeline) -> Array:
    """The place of each one's parent in the line, or -1."""
    places = np.full(len(messages) + 1, -1)
    places[line.rows] = np.arange(len(line.rows))
    return np.asarray(places[numbers(messages["parent_row"])[line.rows]])


def _are_unproven(log: Log, parents: Array) -> Array:
    """Links to their author's own message, and those that pass over others to reach somebody who is named."""
    authors, is_previous = log.speakers[parents], parents == np.arange(len(parents)) - 1
    is_named = (authors == log.named[:, 0]) & (log.namings[:, 0] >= WITHIN)
    return np.asarray((authors == log.speakers) | (is_named & ~is_previous))


def _judged(found: Tuned, given: Array, counts: Counts) -> float:
    """Count how the held-back links fare, and return what the chat's scores are multiplied by."""
    is_guessed = found.is_held_back & (found.parents >= 0) & (found.scores >= CONFIDENT)
    guessed, right = is_guessed.sum(), (is_guessed & (found.parents == given)).sum()
    is_imprecise = guessed >= _ENOUGH_TO_JUDGE and right < _PRECISE_ENOUGH * guessed
    totals = {HELD_BACK: found.is_held_back.sum(), HELD_BACK_GUESSED: guessed, HELD_BACK_RIGHT: right}
    for name, number in (totals | {TUNED: 1, DISTRUSTED: is_imprecise}).items():
        counts.add(name, number)
    return float(right / guessed / _PRECISE_ENOUGH) ** 2 if is_imprecise else 1.0
