"""A Slack export: a folder for each channel, with a file for each day."""

import functools
import logging
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from turnloom._cache.reports import Tally
from turnloom._core.counts import counted
from turnloom._io.files import File
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import ChatLog, Message, kept_in, names_of
from turnloom.builders._base.signatures import head_of
from turnloom.builders._readers.chat_values import as_said, as_speaker, reactions_in, unescaped
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_float, as_list, field
from turnloom.errors import InputError

__all__ = ["SlackBuilder"]

_log = logging.getLogger("turnloom")

_USERS = {"users", "org_users"}
_LISTS = {"channels", "groups", "dms", "mpims", "integration_logs", "canvas", "canvases", "content_flags"}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_SPEECH = (None, "", "bot_message", "file_comment", "file_share", "me_message", "reply_broadcast", "thread_broadcast")
_NOTICE = re.compile(
    r"(channel|group|mpdm|bot|reminder|message)_.*|(un)?pinned_item|file_mention|slackbot_response|joiner_notif.*"
)
_HOLDS_MESSAGES = re.compile(r'"type"\s*:\s*"message"')
_DUMPED_CHANNEL = re.compile(r'\s*\{\s*"channel_id"\s*:\s*"(\w+)"')  # slackdump has a file for each, all in one folder
_MARKUP = re.compile(r"<([#!]|[a-z]+:)([^<>|\s]*)(?:\|([^<>]*))?>")


class SlackBuilder(ChatCorpus):
    """A Slack workspace export, as a folder or a zip."""

    corpus = "slack"
    download_hint = "A workspace's owners and admins can export it."

    def _select(self, files: list[File]) -> list[File]:
        """Beside the days are canvases, lists and whatever Slack adds next."""
        files = [file for file in super()._select(files) if file.path.stem not in _LISTS]
        channels = {file.path.parent for file in files if _DAY.match(file.path.name)}

        def is_wanted(file: File) -> bool:
            if _DAY.match(file.path.name) or file.path.stem in _USERS:
                return True
            return file.path.parent in channels and bool(_HOLDS_MESSAGES.search(self._head(file)))

        return list(filter(is_wanted, files)) if channels else files

    def _naming_parts(self, path: PurePosixPath) -> Sequence[str]:
        """Only the folders above an export, since those in it are channels."""
        return super()._naming_parts(path.parent if path.stem in _USERS else path.parent.parent)

    def _head(self, file: File) -> str:
        return head_of(file, self.config.encoding) or ""

    def _groups(self, files: list[File]) -> list[list[File]]:
        """A channel's days, since threads run across them."""
        channels: dict[str, list[File]] = {}
        for file in files:
            if file.path.stem not in _USERS | _LISTS:
                dumped = None if _DAY.match(file.path.name) else _DUMPED_CHANNEL.match(self._head(file))
                channels.setdefault(dumped[1] if dumped else posixpath.dirname(file.name), []).append(file)
        if not channels:
            raise InputError(f"{files[0].name} holds no messages. Pass the whole export, with its channels' folders.")
        return list(channels.values())

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        chat = ChatLog()
        for reader in readers:
            parse = functools.partial(_thread, reader=reader, config=self.config)
            for thread in reader.json(parse, inside=["messages"]):
                chat.messages += thread
        # Of messages with one ts, a reply goes to the last. That should be the one that heads the thread.
        chat.messages.sort(key=lambda message: (message.time, message.topic == message.id))
        for message in chat.messages:
            message.topic = message.topic if message.parents else None
            message.names += names_of(message.speaker, *self._users.get(message.speaker, ()))
        yield chat

    @functools.cached_property
    def _users(self) -> dict[str | None, list[Any]]:
        """The names of each account. They are read once, and not for each channel."""
        users: dict[str | None, list[Any]] = {}
        tally = Tally()
        for file in dict.fromkeys(file for files in self._splits.values() for file in files):
            if file.path.stem in _USERS:
                users.update(Reader(file, "", self.config, tally).json(_user, inside=["members"]))
        if tally.first_rejected:
            _log.warning("%s. That account's names may stay in the texts.", tally.first_rejected)
        return users


def _user(record: Any) -> tuple[str | None, list[Any]]:
    return as_speaker(field(record, "id"), "id"), _names(record) + _names(field(record, "profile", default=None))


def _names(profile: Any) -> list[Any]:
    keys = ("name", "real_name", "display_name") if isinstance(profile, dict) else ()
    return [field(profile, key, default=None) for key in keys]


def _thread(record: Any, reader: Reader, config: ChatConfig) -> list[Message]:
    """A message, and the replies that slackdump puts inside it."""
    is_other = field(record, "type", default="message") != "message" and field(record, "ts", default=None) is None
    if is_other and _DAY.match(reader.file.path.name):  # elsewhere it shows a file of another format
        reader.count(counted("records that are not messages"))
        return []
    first = _message(record, reader, config)
    replies = as_list(record.get("slackdump_thread_replies") or [], "slackdump_thread_replies")
    return [first, *(_message(reply, reader, config, first.id) for reply in replies)]


def _message(record: Any, reader: Reader, config: ChatConfig, inside: str | None = None) -> Message:
    time = as_float(field(record, "ts"), "ts")
    id, root = f"{time:.6f}", field(record, "thread_ts", default=None) or inside
    thread = f"{as_float(root, 'thread_ts'):.6f}" if root else None
    subtype = field(record, "subtype", default=None)
    message = Message(id, None, "", reader.file, reader.line, time, topic=thread, kept=kept_in(record, config))
    if subtype != "tombstone":  # which holds the place of a thread's deleted first message
        user, said = _words(record, subtype)
        username, bot = field(record, "username", default=None), field(record, "bot_id", default=None)
        # Bridges and webhooks post for many people under one account.
        message.speaker = speaker = as_speaker((username if bot else None) or user or username or bot, "user")
        message.is_by_a_bot = bool(speaker and (bot or subtype == "bot_message" or speaker == "USLACKBOT"))
        message.names = names_of(speaker, username, *_names(field(record, "user_profile", default=None)))
        message.text = unescaped(_MARKUP.sub(_unwrapped, as_said(said, "text")))
    message.parents = (thread,) if thread and thread != id else ()
    message.is_notice = subtype not in _SPEECH and bool(_NOTICE.fullmatch(str(subtype)))
    message.score = reactions_in(record.get("reactions") or [])
    return message


def _words(record: dict[str, Any], subtype: Any) -> tuple[Any, Any]:
    """The user and what they wrote. About a file, older exports have a sentence of Slack's own as the text."""
    user, comment, file = (field(record, key, default=None) for key in ("user", "comment", "file"))
    if subtype == "file_share" and isinstance(file, dict):
        comment = file.get("initial_comment") or {}
    if subtype in ("file_comment", "file_share") and isinstance(comment, dict):
        return comment.get("user") or user, comment.get("comment")
    return user, field(record, "text", default=None) if subtype in _SPEECH else None


def _unwrapped(markup: re.Match[str]) -> str:
    """Slack's markup as text. Mentions are left for the cleaner."""
    kind, target, label = markup.groups()
    if kind == "#":
        return f"#{label or 'channel'}"
    if kind == "!":
        return f"@{target}" if target in ("here", "channel", "everyone") else label or "@group"
    address = target if kind in ("mailto:", "tel:") else kind + target
    return f"{label} ({address})" if label and label not in address else address
