"""Which messages of a table are one chat."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import codes_of, flags, pair_codes, with_columns
from turnloom._core.ragged import numbers, one_chunk
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import Reader
from turnloom.errors import InputError
from turnloom.processing.messages.order import by_time, shares_id
from turnloom.processing.messages.table import as_lists

_FEW = 0.1  # of the messages. So many can share ids by accident.


def with_chats(cells: pa.Table) -> pa.Table:
    """Adds `chat`, from 0 in the order of first appearance, and `topic` and `parents`. No row moves."""
    chats, parents = np.zeros(len(cells), np.int64), one_chunk(cells["reply"])
    if _names_threads(cells):
        topics = cells["conversation"]
    else:
        topics = pc.if_else(flags(pc.equal(cells["thread"], cells["id"])), None, cells["thread"])
        chats = pair_codes(chats, codes_of(cells["conversation"])[0])
    if topics.null_count < len(cells):
        # A thread that has the id of a message outside any thread hangs from that message.
        ids, named = np.split(pair_codes(np.tile(chats, 2), np.concatenate(codes_of(cells["id"], topics))), 2)
        has_topic = numbers(topics.is_valid())
        hangs = has_topic & np.isin(named, ids[~has_topic]) & (numbers(parents.value_lengths()) == 0)
        parents = pc.if_else(hangs, as_lists(topics), parents)
    return with_columns(cells, chat=chats, topic=topics, parents=parents)


def _names_threads(cells: pa.Table) -> bool:
    """Whether the conversation is empty on the first message of a thread, so that the rest point out of theirs."""
    if not cells["conversation"].null_count:
        return False
    outside = one_chunk(cells["id"].filter(cells["conversation"].is_null()).drop_null())
    inside = cells.select(["id", "conversation", "reply"]).filter(cells["conversation"].is_valid())
    columns = (inside["id"], inside["conversation"], pc.list_flatten(inside["reply"]))
    ids_start_again, *point_out = (flags(pc.is_in(column, outside)).any() for column in columns)
    return any(point_out) and not ids_start_again


def check_ids(messages: pa.Table, reader: Reader) -> None:
    """Ids that start again are a sign of several chats, which a column that was not found tells apart."""
    is_shared = shares_id(messages)
    if is_shared.sum() <= _FEW * len(messages):
        return
    ordered = messages.take(by_time(messages, one_chunk(messages["parents"])))
    rows = ordered.select(["chat", "id", "speaker", "text", "parents", "line"]).to_pylist()
    shared, unclear = 0, []
    for _, chat in itertools.groupby(rows, lambda row: row["chat"]):
        distinct = list({(row["id"], row["speaker"], row["text"]): row for row in chat}.values())
        uses = Counter(row["id"] for row in distinct if row["id"])
        shared += sum(number for number in uses.values() if number > 1)
        unclear += _unclear_replies(distinct, uses)
    if shared <= _FEW * len(messages):
        return
    remedy = "If a column tells the chats apart, name it with --conversation-column. If not, pass it as ''."
    if unclear:
        where, id = f"{reader.file.name}, {reader.unit} {unclear[0]['line']}", unclear[0]["parents"][0]
        raise InputError(f"{where}: this replies to {id!r}, which is the id of several messages. {remedy}")
    warn(reader, f"{shared:,} messages share their ids with others, and are read as one chat. {remedy}")


def _unclear_replies(messages: Sequence[dict[str, Any]], uses: Counter[str]) -> list[dict[str, Any]]:
    """A reply is clear if no id has come twice since its parent, as when chats stand one after the other."""
    run: set[str] = set()
    unclear = []
    for message in messages:
        if message["id"] in run:
            run.clear()
        if any(uses[id] > 1 and id not in run for id in message["parents"]):
            unclear.append(message)
        run.add(message["id"])
    return unclear
