"""Telegram Desktop's JSON export, of one chat or of a whole account."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from turnloom._io.files import File
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import ChatLog, Message, kept_in, names_of
from turnloom.builders._readers.chat_values import as_id, as_parents, as_said, as_speaker, optional_id, reactions_in
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.json_records import Enclosing, Search
from turnloom.builders._readers.reader import Reader, objects_of
from turnloom.builders._readers.times import as_time
from turnloom.builders._readers.values import field, plain_name
from turnloom.errors import RecordError

__all__ = ["TelegramBuilder"]

_CONTAINERS = ("chats", "left_chats", "list", "messages")
_ESCAPE = re.compile(r"\\(?:\\|x([0-9A-Fa-f]{2}))")
_BARE_PATH = re.compile(r'("document_id": )(?![\s"]|null\b|\d+\s*[,}])[^\r\n}]+')
_REPLIES_TO_A_TOPIC = 3  # so many replies to one message that the file lacks show that it opened a topic


class TelegramBuilder(ChatCorpus):
    """Telegram Desktop's result.json, for one chat or a whole account."""

    corpus = "telegram"
    download_hint = "Export a chat as JSON with Telegram Desktop."

    def _select(self, files: list[File]) -> list[File]:
        # Attachments, which may be JSON too, are in folders below result.json.
        files = super()._select(files)
        exports = {file.path.parent for file in files if file.path.stem == "result"}
        return [file for file in files if file.path.parent in exports or exports.isdisjoint(file.path.parents)]

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        [reader] = readers
        chat = _Chat()
        entries = reader.records(_records(reader), lambda pair: _entry(pair[0], pair[1], reader, self.config))
        for message, enclosing, opens_topic in entries:
            if enclosing is not chat.enclosing:  # another list of messages, whose ids may start again
                yield from chat.finished()
                chat = _Chat(enclosing)
            chat.add(message, opens_topic)
        yield from chat.finished()


class _Chat:
    def __init__(self, enclosing: Enclosing | None = None) -> None:
        self.enclosing, self._log, self._topics = enclosing, ChatLog(), set[str]()

    def add(self, message: Message, opens_topic: bool) -> None:
        self._log.messages.append(message)
        if opens_topic:
            self._topics.add(message.id)

    def finished(self) -> Iterator[ChatLog]:
        self._part_topics()
        # Older exports know the author of a forwarded message only by name.
        names = {pair for message in self._log.messages for pair in message.names}
        accounts = {name: speaker for name, speaker in sorted(names) if speaker != name}
        for message in self._log.messages:
            if message.is_forwarded:
                message.speaker, message.parents = accounts.get(message.speaker or "", message.speaker), ()
        if self._log.messages:
            yield self._log

    def _part_topics(self) -> None:
        """In a forum, a message that answers nobody names the start of its topic as the one that it replies to."""
        messages = self._log.messages
        ids = {message.id for message in messages}
        missing = Counter(id for message in messages for id in message.parents if id not in ids and id.isdigit())
        is_supergroup = "supergroup" in str(self.enclosing and self.enclosing.fields.get("type"))
        topics = self._topics | {id for id, n in missing.items() if is_supergroup and n >= _REPLIES_TO_A_TOPIC}
        topic_of: dict[str, str | None] = {}
        for message in messages if topics else ():
            for parent in message.parents:
                message.topic = topic_of.get(parent) if parent in ids and parent not in topics else parent
                message.parents = () if parent in topics else message.parents
            topic_of[message.id] = message.topic


def _records(reader: Reader) -> Iterator[tuple[int, Any]]:
    for line, record in objects_of(reader, Search(_CONTAINERS), _mended):
        enclosing = reader.enclosing
        if isinstance(record, RecordError):
            yield line, record
        elif plain_name(enclosing.key or "") != "list":  # which is a chat that was exported without its messages
            yield line, (record, enclosing)


def _mended(text: str) -> str:
    r"""The exporter has written control characters as \x0C, and in version 4.1.1 a path with no quotation marks."""
    if "\\x" in text:
        text = _ESCAPE.sub(lambda escape: f"\\u00{escape[1]}" if escape[1] else escape[0], text)
    return _BARE_PATH.sub(r"\1null", text)


def _entry(record: Any, enclosing: Enclosing, reader: Reader, config: ChatConfig) -> tuple[Message, Enclosing, bool]:
    """The message, where it stands, and whether it opens a topic."""
    kind = field(record, "type", default=None)
    is_notice = kind == "service"
    # A message that the exporter does not support has only an id and a type.
    time = field(record, "date_unixtime", default=None) or (
        None if kind and len(record) == 2 else field(record, "date")
    )
    is_forwarded = field(record, "forwarded_from", default=False) is not False
    author = "actor" if is_notice else "forwarded_from" if is_forwarded else "from"
    name = field(record, author, default=None)
    parents = as_parents(field(record, "reply_to_message_id", default=None), "reply_to_message_id")
    peer = optional_id(field(record, "reply_to_peer_id", default=None), "reply_to_peer_id")
    if parents and peer and re.sub("^[a-z]+", "", peer) != str(enclosing.fields.get("id")):
        parents = (f"{parents[0]} of another chat",)
    message = Message(
        id=as_id(field(record, "id"), "id"),
        speaker=_account(field(record, f"{author}_id", default=None)) or as_speaker(name, author),
        text="" if is_notice else _text(field(record, "text", default=None)),
        file=reader.file,
        line=reader.line,
        time=as_time(time, "date"),
        parents=parents,
        is_notice=is_notice,
        is_forwarded=is_forwarded,
        score=reactions_in(record.get("reactions") or []),
        kept=kept_in(record, config),
    )
    message.names = names_of(message.speaker, name)
    return message, enclosing, is_notice and field(record, "action", default=None) == "topic_created"


def _account(value: Any) -> str | None:
    """An author is "user12" where a mention of them is 12."""
    id = optional_id(value, "an account's id")
    return id and id.removeprefix("user")


def _text(value: Any) -> str:
    return "".join(map(_piece, value if isinstance(value, list) else [value]))


def _piece(piece: Any) -> str:
    if not isinstance(piece, dict):
        return as_said(piece, "text")
    kind, text = field(piece, "type", default=None), as_said(field(piece, "text"), "text")
    if kind == "mention_name":
        return f"<@{_account(field(piece, 'user_id', default=None)) or 'unknown'}>"
    if kind == "bot_command":
        return text.partition("@")[0]
    return f"`{text}`" if kind in ("code", "pre") else text
