"""Who answers whom. A link points at an earlier row of the same chat, so no cycle can arise."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, codes_of, with_columns
from turnloom._core.counts import Counts, changed, counted
from turnloom._core.ragged import Array, Ragged, numbers, unnest
from turnloom._core.tables import NOTICE
from turnloom.processing.messages.table import chat_bounds, is_kind

RESOLVED = counted("links resolved")
TO_LATER, TO_MISSING = changed("links to later messages dropped"), changed("links to missing messages dropped")
FROM_MISSING = changed("links from missing messages dropped")
LINK_KINDS = pa.array([None, "given", "addressee", "next turn", "predicted"], STRING)


class Link(IntEnum):
    """Where a link is from. `LINK_KINDS` has the words that users see."""

    NONE = 0
    GIVEN = 1
    ADDRESSEE = 2
    NEXT_TURN = 3
    PREDICTED = 4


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


def with_given_links(messages: pa.Table, parents: Array) -> pa.Table:
    """Adds `parent_row`, `link` and `link_score`. A link is given unless the table says otherwise of it."""
    size, names = len(messages), messages.column_names
    scores = messages["link_score"].cast(pa.float32()) if "link_score" in names else pa.nulls(size, pa.float32())
    scores = numbers(scores)
    links = np.where(scores < 1, Link.PREDICTED, Link.GIVEN)
    if "link_kind" in names:
        kinds = numbers(pc.index_in(messages["link_kind"].cast(STRING), LINK_KINDS, skip_nulls=True).fill_null(0))
        links = np.where(kinds > 0, kinds, links)
    return with_links(messages, parents, links, np.where(links == Link.GIVEN, 1, scores))


def with_links(messages: pa.Table, parents: Array, links: Array, scores: Array) -> pa.Table:
    scores = pa.array(scores.astype(np.float32), mask=(parents < 0) | np.isnan(scores))
    return with_columns(messages, parent_row=parents, link=(links * (parents >= 0)).astype(np.int8), link_score=scores)


def parents_by(messages: pa.Table, *links: Link) -> Array:
    """Each message's parent's row, or -1 unless its link is of one of these kinds."""
    return np.where(np.isin(numbers(messages["link"]), links), numbers(messages["parent_row"]), -1)


def only(messages: pa.Table, is_kept: Array) -> pa.Table:
    """With the links of these messages alone."""
    parents = np.where(is_kept, numbers(messages["parent_row"]), -1)
    return with_links(messages, parents, numbers(messages["link"]), numbers(messages["link_score"]))
