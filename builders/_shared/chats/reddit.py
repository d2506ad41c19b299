"""Reddit's comments and posts as messages, for its dumps and for tables that were made from them."""

import html
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from turnloom._core.counts import counted
from turnloom.builders._shared.chats.message import ChatLog, Message
from turnloom.builders._shared.chats.times import as_time
from turnloom.builders._shared.chats.values import as_id, as_said, as_speaker, optional_id
from turnloom.builders._shared.reader import Reader
from turnloom.builders._shared.values import field, plain_name
from turnloom.errors import RecordError

GONE = ("[deleted]", "[removed]", "[ Removed by Reddit ]")

_COMMENT, _POST = "t1_", "t3_"
_ENTITY = re.compile(r"&(?:amp;(?=#x200B;|nbsp;))?(#?\w{2,8};)")  # Reddit's editor writes two that are escaped again


class RedditEntry(NamedTuple):
    """A comment or a post. Its ids have their prefixes."""

    post: str
    id: str
    parent: str | None
    author: str | None
    text: str
    time: float | None


def is_entry(record: dict[str, Any]) -> bool:
    keys = {plain_name(key) for key in record}
    is_comment = "linkid" in keys or (
        not keys.isdisjoint({"submissionid", "postid"})
        and str(field(record, "parent_id", default="")).startswith((_COMMENT, _POST))
    )
    return "author" in keys and ((is_comment and "parentid" in keys) or keys >= {"title", "selftext"})


def entry_of(record: Any) -> RedditEntry:
    id = as_id(field(record, "id", "comment_id"), "id").removeprefix(_COMMENT).removeprefix(_POST)
    if link := optional_id(field(record, "link_id", "submission_id", "post_id", default=None), "link_id"):
        post, id = _POST + link.removeprefix(_POST), _COMMENT + id
        parent, parts = _parent(field(record, "parent_id"), post), [field(record, "body", "text")]
    elif title := field(record, "title", default=None):
        post = id = _POST + id
        parent, parts = None, [title, field(record, "selftext", default=None)]
    else:
        raise RecordError("missing field", "link_id is missing, and so is the title that a post would have")
    texts = [as_said(part, "the text") for part in parts]
    text = "\n\n".join(text for text in texts if text and text.strip() not in GONE)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}").replace("\u200b", ""), text)
    author = as_speaker(field(record, "author"), "author")
    time = as_time(field(record, "created_utc", default=None), "created_utc")
    return RedditEntry(post, id, parent, author if text else None, text, time)


def _parent(value: Any, post: str) -> str:
    """Some dumps have null for the post, and a comment's id as a number in place of base 36."""
    if type(value) is int and 0 <= value < 1 << 63:
        value = np.base_repr(value, 36).lower()
    parent = optional_id(value, "parent_id")
    if parent is None or parent == post.removeprefix(_POST):
        return post
    return parent if parent.startswith((_COMMENT, _POST)) else _COMMENT + parent


def message_of(entry: RedditEntry, reader: Reader, line: int) -> Message:
    """Comments that only follow one another are no conversation, so each has a lane of its own."""
    parents = (entry.parent,) if entry.parent else ()
    return Message(entry.id, entry.author, entry.text, reader.file, line, entry.time, parents, lane=entry.id)


def chat_of(post: str, messages: list[Message], counts: Counter[str], unit: str = "line") -> ChatLog:
    """Without their post, the comments on it start threads. That is no broken link: posts are in another dump."""
    messages.sort(key=lambda message: (message.time or 0, message.id != post, len(message.id), message.id))
    if all(message.id != post for message in messages):
        for message in messages:
            if message.parents == (post,):
                message.parents = ()
                counts[counted("comments on posts that were not read")] += 1
    return ChatLog(messages, is_published=True, in_order=True, unit=unit)
