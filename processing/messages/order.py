"""Putting each chat's messages in order, and dropping those that overlapping exports hold twice."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import codes_of, flags, pair_codes, text_lengths, with_columns
from turnloom._core.counts import Counts, counted, skipped
from turnloom._core.ragged import Array, Ragged, numbers, one_chunk, unnest
from turnloom.processing.messages.link import latest_before
from turnloom.processing.messages.table import chat_bounds, chat_numbers, microseconds

MESSAGES_READ = counted("messages read")


def by_time(messages: pa.Table, parents: pa.Array) -> Array:
    """The rows in order. Equal times keep the file's order, and a message with no time stays behind the one before it.

    `parents` lists the ids that each message replies to.
    """
    chats, times, (starts, ends) = chat_numbers(messages), microseconds(messages), chat_bounds(messages)
    known = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[known]) * (np.diff(chats[known]) == 0)
    rises, falls = (_any_in_chat(chats[known[1:]][sign * steps > 0], chats) for sign in (1, -1))
    is_reversed = falls & ~rises  # newest first, and so are its messages of one minute
    if (is_unclear := ~falls & ~rises).any():
        is_reversed |= is_unclear & _runs_backwards(messages, parents, chats, starts, ends)
    rows = np.arange(len(messages))
    order = np.where(is_reversed[chats], starts + ends - 1 - rows, rows)
    times = times[order]
    latest = np.maximum.accumulate(np.where(np.isnan(times), -1, rows))
    filled = np.where(latest >= starts, times[latest], -np.inf)
    return order[np.lexsort((filled, chats))]


def _any_in_chat(found: Array, chats: Array) -> Array:
    return np.bincount(found, minlength=chats[-1] + 1) > 0


def _runs_backwards(messages: pa.Table, parents: pa.Array, chats: Array, starts: Array, ends: Array) -> Array:
    """Where times do not tell: no reply follows its parent, and several come first or the ids count down."""
    ids, (named, offsets) = one_chunk(messages["id"]), unnest(parents)
    replies = Ragged(np.arange(len(named)), offsets).rows
    codes, wanted = codes_of(ids, named)
    targets = latest_before(codes, wanted, ends[replies])
    replies, targets = (rows[targets >= starts[replies]] for rows in (replies, targets))
    # A shorter number is a smaller one.
    is_number, shrinkage = flags(pc.utf8_is_digit(ids)), -np.diff(text_lengths(ids))
    is_smaller = (shrinkage > 0) | ((shrinkage == 0) & flags(pc.less(ids[1:], ids[:-1])))
    goes_up = ~(is_number[1:] & is_number[:-1] & is_smaller) & (np.diff(chats) == 0)
    several = np.bincount(chats[replies], minlength=chats[-1] + 1) > 1
    return ~_any_in_chat(chats[replies[targets <= replies]], chats) & (
        several | ~_any_in_chat(chats[1:][goes_up], chats)
    )


def taken(messages: pa.Table, rows: Array) -> pa.Table:
    """With no copy where nothing moves."""
    return messages if np.array_equal(rows, np.arange(len(messages))) else messages.take(rows)


def shares_id(messages: pa.Table) -> Array:
    """Whether another message of the chat has the same id."""
    [ids] = codes_of(messages["id"])
    if ids.max(initial=-1) + 1 == (ids >= 0).sum():
        return np.zeros(len(messages), bool)
    pairs = pair_codes(chat_numbers(messages), ids)
    return (np.bincount(pairs)[pairs] > 1) & (ids >= 0)


def without_copies(messages: pa.Table, counts: Counts) -> pa.Table:
    """Different messages with one id are all kept."""
    suspects = np.flatnonzero(shares_id(messages))
    if not len(suspects):
        return messages
    content = ["chat", "id", "speaker", "text", "time"]
    numbered = with_columns(messages.select(content).take(suspects), row=suspects)
    firsts = numbered.group_by(content).aggregate([("row", "min")])
    counts.add(skipped("copy of another message"), len(suspects) - len(firsts))
    counts.add(counted("messages with a repeated id"), len(firsts) - len(firsts.group_by(["chat", "id"]).aggregate([])))
    copies = np.setdiff1d(suspects, numbers(firsts["row_min"]))
    return taken(messages, np.delete(np.arange(len(messages)), copies))


def with_positions(messages: pa.Table) -> pa.Table:
    return with_columns(messages, position=(np.arange(len(messages)) - chat_bounds(messages)[0]).astype(np.int32))
