"""Who answers whom. A link points at an earlier row of the same chat, so no cycle can arise."""

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import STRING, codes_of, flags, pair_codes, with_columns
from turnloom._core.counts import Counts, changed, counted
from turnloom._core.ragged import Array, Ragged, numbers, unnest
from turnloom._core.tables import FORWARDED, NOTICE
from turnloom.processing.messages.table import chat_bounds, is_kind, topic_numbers

RESOLVED = counted("links resolved")
TO_LATER, TO_MISSING = changed("links to later messages dropped"), changed("links to missing messages dropped")
FROM_MISSING = changed("links from missing messages dropped")


def latest_before(codes: Array, wanted: Array, limits: Array) -> Array:
    """For each wanted code, the last row below its limit that has it, or -1. A code of -1 matches nothing."""
    size = len(codes) + 1
    keys = np.concatenate([[-size], np.sort(codes * size + np.arange(len(codes)))])
    found, rows = np.divmod(keys[np.maximum(keys.searchsorted(wanted * size + limits) - 1, 0)], size)
    return np.where((found == wanted) & (wanted >= 0), rows, -1)


def given_parents(messages: pa.Table, parents: pa.Array, counts: Counts) -> Array:
    """The row of the latest earlier message among the ids that `parents` lists for each, or -1."""
    named, offsets = unnest(parents)
    replies, (starts, ends) = Ragged(np.arange(len(named)), offsets).rows, chat_bounds(messages)
    ids, wanted = codes_of(messages["id"], named)
    targets = latest_before(ids, wanted, replies)
    is_resolved, is_notice = targets >= starts[replies], is_kind(messages, NOTICE)
    counts.add(RESOLVED, is_resolved.sum())
    if len(lost := replies[~is_resolved]):
        later = (latest_before(ids, wanted[~is_resolved], ends[lost]) >= starts[lost]).sum()
        counts.add(TO_LATER, later)
        counts.add(TO_MISSING, len(lost) - later)
    is_spoken = is_resolved & ~is_notice[replies] & ~is_notice[targets]
    counts.add(changed("links with system messages dropped"), is_resolved.sum() - is_spoken.sum())
    replies, targets, found = replies[is_spoken], targets[is_spoken], np.full(len(messages), -1)
    np.maximum.at(found, replies, targets)
    is_extra = targets != found[replies]
    counts.add(changed("extra parents dropped"), len(np.unique(replies[is_extra] * len(found) + targets[is_extra])))
    return found


def link_mentions(messages: pa.Table) -> pa.Table:
    """Where the source records no links, a message answers the latest one of the first other person whom it names.

    That person must have spoken in its topic. This reads `mentions`, which `clean` adds, and fills `parent_row`.
    """
    people, offsets = unnest(messages["mentions"])
    replies = Ragged(np.arange(len(people)), offsets).rows
    may_link = (~flags(messages["has_links"]) & ~is_kind(messages, FORWARDED))[replies]
    if not may_link.any():
        return messages
    (speakers, named), topics = codes_of(messages["speaker"], people.cast(STRING)), topic_numbers(messages)
    pairs = pair_codes(np.concatenate([topics, topics[replies]]), np.concatenate([speakers, named]))
    targets = latest_before(
        np.where(is_kind(messages, NOTICE), -1, pairs[: len(topics)]), pairs[len(topics) :], replies
    )
    is_link = may_link & (targets >= 0) & (named != speakers[replies])
    linked, firsts = np.unique(replies[is_link], return_index=True)
    parents = numbers(messages["parent_row"]).copy()
    parents[linked] = targets[is_link][firsts]
    return with_columns(messages, parent_row=parents)
