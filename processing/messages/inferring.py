"""Links for the messages that have none: to an addressee, to the turn before in a dialogue, or as predicted."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, codes_of, flags, matches, pair_codes
from turnloom._core.counts import Counts
from turnloom._core.ragged import Array, Ragged, numbers, one_chunk, unnest
from turnloom._core.tables import FORWARDED
from turnloom.processing.messages.link import Link, latest_before, with_links
from turnloom.processing.messages.linker.predicting import predict
from turnloom.processing.messages.neighbours import Timeline, runs
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.stretches import is_mostly_linked, may_answer
from turnloom.processing.messages.table import (
    anonymous_apart,
    any_in_group,
    has_text,
    is_kind,
    microseconds,
    topic_numbers,
)

_SHARE_OF_TWO = 0.95  # of a chat's messages, so that a bot or a guest who says little changes nothing
_LABELLED = 0.8  # Where so many messages have a link, as in a forum or with annotators, the others start threads.
# A short recorded dialogue has at most so many messages, people, and addresses that are typed, as in "kim: yes".
_MESSAGES, _PEOPLE, _TYPED_ADDRESSES = 100, 12, 2


class Inference:
    """The messages have `parent_row`, `link`, `link_score`, `raw_text` and `mentions`. `pause` is in microseconds."""

    def __init__(self, messages: pa.Table, roster: Roster, pause: float) -> None:
        self._messages, self._roster, self._pause, self._topics = messages, roster, pause, topic_numbers(messages)
        self._parents, self._links, self._scores = (
            np.array(numbers(messages[name])) for name in ("parent_row", "link", "link_score")
        )
        self._is_said, self._speakers = has_text(messages), anonymous_apart(codes_of(messages["speaker"])[0])
        self._is_forwarded = is_kind(messages, FORWARDED)
        is_settled = (self._parents >= 0) | flags(messages["has_links"])
        self._may_reply, self._has_given = ~is_settled & ~self._is_forwarded, any_in_group(roster.chats, is_settled)
        self._is_open = any_in_group(roster.chats, self._may_reply)

    def of_every_kind(self, counts: Counts, predicts: bool = True) -> pa.Table:
        if not self._is_open.any():
            return self._messages
        line = Timeline.of(self._is_said & self._is_open, self._topics, microseconds(self._messages))
        is_dialogue = self._is_between_two() | self._is_recorded(line)
        is_crowd = self._is_open & ~is_dialogue & ~is_mostly_linked(self._messages, line.rows, _LABELLED)
        has_addressee = self._link_addressees(is_dialogue)
        self._link_next_turns(line, is_dialogue & ~has_addressee)
        if predicts and is_crowd.any():
            rows, parents, scores = predict(self._messages, is_crowd, self._roster, counts)
            is_new = self._add(rows, parents, Link.PREDICTED, ~has_addressee[rows])
            self._scores[rows[is_new]] = scores[is_new]
        return with_links(self._messages, self._parents, self._links, self._scores)

    def to_addressees(self) -> pa.Table:
        """Only those that a reply's own text or columns show, which is all that a prompt can have too."""
        self._link_addressees(~self._has_given)
        return with_links(self._messages, self._parents, self._links, self._scores)

    def _add(self, rows: Array, parents: Array, link: Link, is_wanted: Array) -> Array:
        is_new = is_wanted & (parents >= 0) & self._may_reply[rows] & (self._parents[rows] < 0)
        self._parents[rows[is_new]], self._links[rows[is_new]] = parents[is_new], link
        return np.asarray(is_new)

    def _people(self, groups: Array, rows: Array) -> tuple[Array, Array]:
        """For each person of each group: the group, and their messages among these."""
        people = pair_codes(groups[rows], self._speakers[rows])
        owners = np.zeros(people.max(initial=-1) + 1, np.int64)
        owners[people] = groups[rows]
        return owners, np.bincount(people)

    def _is_between_two(self) -> Array:
        chats = self._roster.chats
        owners, turns = self._people(chats, np.flatnonzero(self._is_said & self._is_open & ~self._is_forwarded))
        order = np.lexsort((-turns, owners))
        is_leading = runs(order, np.diff(owners[order], prepend=-1) != 0).places < 2
        theirs, total = (np.bincount(owners[order], turns[order] * own, chats[-1] + 1) for own in (is_leading, 1))
        return np.asarray(theirs >= _SHARE_OF_TWO * total)[chats]

    def _is_recorded(self, line: Timeline) -> Array:
        """A scene or a call, in which one speaks at a time. It has no pause, and nobody links a message."""
        messages, topics, size = self._messages, self._topics, self._topics.max() + 1
        is_short = np.bincount(line.topics, minlength=size) <= _MESSAGES
        is_short &= np.bincount(line.topics, line.follows_pause(self._pause) & ~line.opens_topic, size) == 0
        rows = line.rows[is_short[line.topics]]
        naming = rows[numbers(pc.list_value_length(messages["mentions"]))[rows] > 0]
        typed = naming[matches(messages["raw_text"].take(naming), r"^\s*(<?@|\S+[:：])")]
        is_short &= np.bincount(topics[typed], minlength=size) <= _TYPED_ADDRESSES
        is_short &= np.bincount(self._people(topics, rows)[0], minlength=size) <= _PEOPLE
        return np.asarray(is_short[topics] & ~self._has_given)

    def _link_addressees(self, takes_mentions: Array) -> Array:
        """To the latest text of the addressee, or else of the first other person mentioned. Returns who has one."""
        messages, topics = self._messages, self._topics
        has_addressee = numbers(messages["addressee"].is_valid())
        mentions, offsets = unnest(messages["mentions"])
        owners = Ragged(np.arange(len(mentions)), offsets).rows
        is_taken = (takes_mentions & ~has_addressee)[owners]
        rows = np.concatenate([np.flatnonzero(has_addressee), owners[is_taken]])
        if len(rows):
            people = [one_chunk(messages["addressee"]).drop_null(), mentions.cast(STRING).filter(is_taken)]
            speakers, named = codes_of(messages["speaker"], pa.concat_arrays(people))
            pairs = pair_codes(np.concatenate([topics, topics[rows]]), np.concatenate([speakers, named]))
            parents = latest_before(np.where(self._is_said, pairs[: len(topics)], -1), pairs[len(topics) :], rows)
            found = np.flatnonzero((parents >= 0) & (named != speakers[rows]))
            found = found[np.unique(rows[found], return_index=True)[1]]
            rows, parents = rows[found], parents[found]
            # A name in a message that opens a conversation calls someone, and answers nothing of theirs.
            self._add(rows, parents, Link.ADDRESSEE, may_answer(messages, parents, rows, self._pause))
        return has_addressee

    def _link_next_turns(self, line: Timeline, is_wanted: Array) -> None:
        """All that one says in a row answers the last turn of somebody else, up to a pause."""
        rows, places, speakers = line.rows, np.arange(len(line.rows)), self._speakers[line.rows]
        is_same = (speakers == np.roll(speakers, 1)) & ~line.opens_topic
        firsts = np.maximum.accumulate(np.where(is_same & ~line.follows_pause(self._pause), 0, places))
        at = np.flatnonzero(is_wanted[rows] & ~(is_same | line.opens_topic)[firsts])
        parents, openers = rows[firsts[at] - 1], rows[firsts[at]]
        self._add(rows[at], parents, Link.NEXT_TURN, may_answer(self._messages, parents, openers, self._pause))
