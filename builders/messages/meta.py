"""Messenger's and Instagram's JSON: that of "Download your information", and that of end-to-end encrypted chats."""

import contextlib
import functools
import re
from collections.abc import Sequence, Set
from typing import Any

from turnloom.builders._base.chat_log import ChatLog, Message, kept_in
from turnloom.builders._readers.chat_values import as_said, as_speaker, reactions_in
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.notices import META_EDITED, is_metas
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.times import as_time
from turnloom.builders._readers.values import field

SIGN = re.compile(r'"participants"\s*:(?s:.*)"(messages|threadName)"\s*:')

_EVENTS = ("call", "subscribe", "unsubscribe")
_DELETED_ACCOUNTS = ("Facebook user", "Facebook User", "Instagram user", "Instagram User")


def has_keys(keys: Set[str]) -> bool:
    return "sendername" in keys and not keys.isdisjoint({"timestampms", "isunsent"}) and "id" not in keys


def chat_of(readers: Sequence[Reader], config: ChatConfig) -> ChatLog:
    chat = ChatLog()
    for reader in readers:
        chat.messages += reader.json(functools.partial(_message, reader=reader, config=config), inside=["messages"])
    return chat


def _message(record: Any, reader: Reader, config: ChatConfig) -> Message:
    name = as_said(field(record, "sender_name", default=None), "sender_name")
    text = as_said(field(record, "content", "text", default=None), "content")
    if (time := field(record, "timestamp_ms", default=None)) is None:
        time = field(record, "timestamp")
    else:
        name, text = _decoded(name), _decoded(text)
    if field(record, "is_unsent", default=False) or is_metas(text.strip(), name):
        text = ""
    text = META_EDITED.sub("", text)
    speaker = None if name in _DELETED_ACCOUNTS else as_speaker(name, "sender_name")
    is_event = str(field(record, "type", default="")).lower() in _EVENTS or "call_duration" in record
    message = Message("", speaker, text, reader.file, reader.line, as_time(time, "timestamp"), is_notice=is_event)
    message.score, message.kept = reactions_in(record.get("reactions") or []), kept_in(record, config)
    return message


def _decoded(text: str) -> str:
    """Meta escapes each byte of UTF-8 as if it were a character. A file that was mended already stays as it is."""
    with contextlib.suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text
