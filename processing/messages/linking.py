"""The step that links: every link for `turnloom.link`, and for `cut` those that its options trust."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import codes_of, joined, with_columns
from turnloom._core.counts import Counts, changed
from turnloom._core.ragged import numbers, one_chunk
from turnloom.processing.messages.clean import clean
from turnloom.processing.messages.inferring import Inference
from turnloom.processing.messages.link import LINK_KINDS, Link, latest_before, only
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.table import any_in_group, has_text


def with_inferred_links(messages: pa.Table, pause_seconds: float, counts: Counts) -> pa.Table:
    """What `turnloom.link` gives for `linked` messages. One that has no id gets its position, for its replies."""
    roster, own = Roster(messages), with_columns(messages, raw_text=messages["text"])
    if "link_kind" not in messages.column_names:
        own = own if "mentions" in own.column_names else clean(own, roster, Counts())
        own = Inference(own, roster, pause_seconds * 1e6).of_every_kind(counts)
    ids, parents = pc.coalesce(messages["id"], _position_ids(messages)), numbers(own["parent_row"])
    [codes] = codes_of(ids)
    is_hidden = (parents >= 0) & (latest_before(codes, codes[parents], np.arange(len(ids))) != parents)
    counts.add(changed("links dropped, since a later message has their parent's id"), is_hidden.sum())
    own = only(own, ~is_hidden)
    found = pc.coalesce(ids.take(pa.array(parents, mask=(parents < 0) | is_hidden)), messages["parent"])
    kinds = LINK_KINDS.take(one_chunk(own["link"]))
    return with_columns(messages, id=ids, parent=found, link_kind=kinds, link_score=own["link_score"])


def with_trusted_links(messages: pa.Table, roster: Roster, options: CutOptions, counts: Counts) -> pa.Table:
    """Also adds `hint`: a likeliest parent that is too unsure for a link, and good enough as context."""
    if "link_kind" not in messages.column_names:  # or `turnloom.link` has run
        inference = Inference(messages, roster, options.pause_seconds * 1e6)
        predicts = options.min_link_score < 1
        messages = inference.to_addressees() if options.assistant else inference.of_every_kind(counts, predicts)
    links, parents, is_said = numbers(messages["link"]), numbers(messages["parent_row"]), has_text(messages)
    is_predicted = (links == Link.PREDICTED) & is_said[parents] & (options.min_link_score < 1)
    is_kept = is_predicted & (numbers(messages["link_score"]) >= np.float32(options.min_link_score))
    is_kept |= np.isin(links, (Link.GIVEN, Link.ADDRESSEE))
    if options.assistant:
        [speakers] = codes_of(messages["speaker"])
        is_kept &= ~is_predicted | (speakers[parents] != speakers)  # which a row would quote
    elif not options.linked_only:
        is_kept |= links == Link.NEXT_TURN
    # A chat's own trees stay as they are, and windows leave no message free to be context.
    has_given = any_in_group(roster.chats, links == Link.GIVEN)
    is_hint = is_predicted & ~is_kept & ~has_given & (options.linked_only is not False and not options.assistant)
    return with_columns(only(messages, is_kept), hint=np.where(is_hint, parents, -1))


def _position_ids(messages: pa.Table) -> pa.Array:
    return joined("#", messages["position"])


def without_position_ids(messages: pa.Table) -> pa.Table:
    """A thread's split depends on its first id, and must not on whether `turnloom.link` gave it one."""
    if "link_kind" not in messages.column_names:
        return messages
    return with_columns(
        messages, id=pc.if_else(pc.equal(messages["id"], _position_ids(messages)), None, messages["id"])
    )
