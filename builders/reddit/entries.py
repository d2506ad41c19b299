"""Reddit's comments and posts as tables, for its dumps and for tables that were made from them."""

import html
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import codes_of, flags, joined, text_lengths, with_columns
from turnloom._core.counts import Counts, counted
from turnloom._core.ragged import Array, numbers, one_chunk
from turnloom.builders._base.chat_log import kept_in, own_columns, sources_in, texts
from turnloom.builders._readers import notices
from turnloom.builders._readers.chat_values import as_id, as_said, as_score, as_speaker, optional_id
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.reader import Reader, tally_of
from turnloom.builders._readers.times import as_time
from turnloom.builders._readers.values import field, plain_name
from turnloom.errors import RecordError
from turnloom.processing.messages.table import as_lists, kinds_of, times_of

is_gone = re.compile(notices.REDDIT).match
COMMENT, POST = "t1_", "t3_"

_ENTITY = re.compile(r"&(?:amp;(?=#x200B;|nbsp;))?(#?\w{2,8};)")  # Reddit's editor writes two that are escaped again


class Entry(NamedTuple):
    """A comment or a post. Its ids have their prefixes."""

    post: str
    id: str
    parent: str | None
    speaker: str | None
    text: str
    time: float | None
    score: float | None
    line: int
    kept: Sequence[str | None]


def is_entry(record: dict[str, Any]) -> bool:
    keys = {plain_name(key) for key in record}
    is_comment = "linkid" in keys or (
        not keys.isdisjoint({"submissionid", "postid"})
        and str(field(record, "parent_id", default="")).startswith((COMMENT, POST))
    )
    return "author" in keys and ((is_comment and "parentid" in keys) or keys >= {"title", "selftext"})


def entry_of(record: Any, reader: Reader, config: ChatConfig) -> Entry:
    id = as_id(field(record, "id", "comment_id"), "id").removeprefix(COMMENT).removeprefix(POST)
    if link := optional_id(field(record, "link_id", "submission_id", "post_id", default=None), "link_id"):
        post, id = POST + link.removeprefix(POST), COMMENT + id
        parent, parts = _parent(field(record, "parent_id"), post), [field(record, "body", "text")]
    elif title := field(record, "title", default=None):
        post = id = POST + id
        parent, parts = None, [title, field(record, "selftext", default=None)]
    else:
        raise RecordError("missing field", "link_id is missing, and so is the title that a post would have")
    said = [as_said(part, "the text") for part in parts]
    text = unescaped("\n\n".join(text for text in said if text and not is_gone(text.strip())))
    author = as_speaker(field(record, "author"), "author")
    time = as_time(field(record, "created_utc", default=None), "created_utc")
    score = as_score(field(record, "score", default=None))
    return Entry(post, id, parent, author if text else None, text, time, score, reader.line, kept_in(record, config))


def unescaped(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}").replace("\u200b", ""), text)


def _parent(value: Any, post: str) -> str:
    """Some dumps have null for the post, and a comment's id as a number in place of base 36."""
    if type(value) is int and 0 <= value < 1 << 63:
        value = np.base_repr(value, 36).lower()
    parent = optional_id(value, "parent_id")
    if parent is None or parent == post.removeprefix(POST):
        return post
    return parent if parent.startswith((COMMENT, POST)) else COMMENT + parent


def table_of(entries: Sequence[Entry], reader: Reader, config: ChatConfig) -> pa.Table:
    values = dict(zip(Entry._fields, zip(*entries, strict=True), strict=True))
    columns = {name: texts(values[name]) for name in ("post", "id", "parent", "speaker")}
    columns["text"] = texts(values["text"], tally_of(reader).counts)
    columns |= {name: pa.array(values[name], pa.float64()) for name in ("time", "score")}
    columns |= {name: texts([own[at] for own in values["kept"]]) for at, name in enumerate(own_columns(config))}
    return placed(columns, reader, np.array(values["line"]))


def placed(columns: dict[str, pa.Array], reader: Reader, lines: Array) -> pa.Table:
    """With `source`, and with `key`, by which posts sort as their ids count: a shorter one is an earlier one."""
    key = joined(pc.utf8_lpad(joined(text_lengths(columns["post"])), 3, "0"), columns["post"])
    return pa.table(columns | {"key": key, "source": sources_in([reader.file], reader.unit, lines)})


def chats_of(entries: pa.Table, first_chat: int, counts: Counts) -> pa.Table:
    """All the entries of some posts, with a chat for each post."""
    keys = {
        "key": entries["key"],
        "time": entries["time"].fill_null(0),
        "is_comment": pc.not_equal(entries["id"], entries["post"]),
        "length": text_lengths(entries["id"]),
        "id": entries["id"],
    }
    order = numbers(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]))
    entries = entries.take(order).combine_chunks()
    [chats], posts = codes_of(entries["post"]), entries["post"]
    has_post = np.bincount(chats, flags(pc.equal(entries["id"], posts))) > 0
    # Without their post, the comments on it start threads. That is no broken link: posts are in another dump.
    is_root = flags(pc.equal(entries["parent"], posts)) & ~has_post[chats]
    counts.add(counted("comments on posts that were not read"), is_root.sum())
    return with_columns(
        entries.drop_columns(["post", "key", "parent"]),
        chat=first_chat + chats,
        parents=as_lists(pc.if_else(is_root, None, entries["parent"])),
        topic=entries["id"],  # comments that only follow one another are no conversation
        time=times_of(numbers(entries["time"])),
        kind=kinds_of(one_chunk(entries["text"])),
        has_links=np.ones(len(entries), bool),
        in_order=np.ones(len(entries), bool),
    )
