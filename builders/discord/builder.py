"""The corpus, and a message from the JSON of the exporter or of Discord's API."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from turnloom._core.counts import counted
from turnloom._io.files import File
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import ChatLog, Message, Name, kept_in, names_of
from turnloom.builders._base.signatures import head_of, with_sign
from turnloom.builders._readers.chat_values import as_id, as_parents, as_said, as_speaker, optional_id, reactions_in
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.times import as_time
from turnloom.builders._readers.values import as_list, field
from turnloom.builders.discord.exporter import DELETED, Authors, read_discord_csv, with_emoji_names

# The exporter writes Discord's number for a type that it has no name for. 20 and 23 are a bot's answers to commands.
_REPLY = ("reply", "19")
_SPEECH = ("default", "0", *_REPLY, "20", "23")
_NOTICE = re.compile(r"recipient.*|call|channel.*|guildmemberjoin|threadcreated|[1-9]|1[0-8]|2[124]|46")
_SIGN = re.compile(r'"(guild|messages|author)"\s*:|author\W*id\W', re.IGNORECASE)
_CHANNEL = re.compile(r'"channel"\s*:\s*\{[^{}]*?"id"\s*:\s*"?(\d+)')
_PART = re.compile(r" \[part \d+\]| \((?:after |before |[\d-]+ to )[\d-]+\)")


class DiscordBuilder(ChatCorpus):
    """Discord channels, exported as JSON or CSV by DiscordChatExporter, or dumped from Discord's API."""

    corpus = "discord"
    download_hint = "Export a channel as JSON with DiscordChatExporter."

    def _select(self, files: list[File]) -> list[File]:
        """Downloaded attachments may be JSON too. A CSV has no replies, so it is read only where there is no JSON."""
        files = [file for file in files if not file.path.parent.name.endswith("_Files")]
        tables = [file for file in files if _is_csv(file)]
        both = with_sign(super()._select(files) + tables, self.config.encoding, _SIGN.search)
        return [file for file in both if not _is_csv(file)] or both

    def _groups(self, files: list[File]) -> list[list[File]]:
        """The parts and date ranges of a channel, since replies run across them."""
        channels: dict[tuple[str, bool], list[File]] = {}
        for file in files:
            head = head_of(file, self.config.encoding) if len(files) > 1 else None
            id = _CHANNEL.search(head or "") or re.search(r"\[(\d+)\][^/]*$", file.name)
            channels.setdefault((id[1] if id else _PART.sub("", file.name), _is_csv(file)), []).append(file)
        return list(channels.values())

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        if _is_csv(readers[0].file):
            return iter([read_discord_csv(readers, self.config)])
        return _Channel(self.config).read(readers)


def _is_csv(file: File) -> bool:
    return file.path.suffix.lower() == ".csv"


class _Channel:
    def __init__(self, config: ChatConfig) -> None:
        self._config, self._webhooks = config, Authors()

    def read(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        """A dump from the API may hold several channels."""
        channels: dict[str | None, list[Message]] = {}
        for self._reader in readers:
            for channel, message in self._reader.json(self._in_channel, inside=["messages"]):
                channels.setdefault(channel, []).append(message)
        return (ChatLog(messages) for messages in channels.values())

    def _in_channel(self, record: Any) -> tuple[str | None, Message]:
        message = self._message(record)
        return optional_id(record.get("channel_id"), "channel_id"), message

    def _message(self, record: Any) -> Message:
        kind = (optional_id(field(record, "type", default=None), "type") or "default").lower()
        text = as_said(field(record, "content", default=None), "content")
        id, author = as_id(field(record, "id"), "id"), field(record, "author")
        speaker, names = self._person(author)
        message = Message(
            id=id,
            speaker=speaker,
            text=with_emoji_names(text) if kind in _SPEECH else "",
            file=self._reader.file,
            line=self._reader.line,
            time=as_time(field(record, "timestamp", default=None), "timestamp"),
            is_notice=bool(_NOTICE.fullmatch(kind)),
            is_by_a_bot=bool(author and field(author, "isBot", "bot", default=False)),
            score=reactions_in(record.get("reactions")),
            names=names,
            kept=kept_in(record, self._config),
        )
        if kind not in _SPEECH and not message.is_notice:
            self._reader.count(counted("messages of an unknown type, read as having no text"))
        for person in as_list(field(record, "mentions", default=None) or [], "mentions"):
            message.names += self._person(person)[1]
        if reference := field(record, "reference", "message_reference", default=None):
            if kind in _REPLY or (message.text and self._is_reply(record, reference)):
                message.parents = as_parents(field(reference, "messageId", default=None), "reference.messageId")
            else:  # pins, forwards and new threads have one too
                self._reader.count(counted("references that are not replies"))
        return message

    def _is_reply(self, record: Any, reference: Any) -> bool:
        """Early replies have the type of any message. So do forwards, and posts from a channel that is followed."""
        if str(field(reference, "type", default="")).lower() in ("forward", "1") or record.get("forwardedMessage"):
            return False
        channel = self._reader.enclosing.fields.get("channel")
        own = channel.get("id") if isinstance(channel, dict) else record.get("channel_id")
        return own is None or str(field(reference, "channelId", default=None) or own) == str(own)

    def _person(self, record: Any) -> tuple[str | None, tuple[Name, ...]]:
        """Who this is, and their names."""
        if record is None:
            return None, ()
        name = field(record, "name", "username", default=None)
        speaker = as_speaker(field(record, "id", default=name), "a user's id")
        if field(record, "isBot", "bot", default=False):
            speaker = self._webhooks.speaker(speaker, name)
        return None if name == DELETED else speaker, names_of(
            speaker, name, field(record, "nickname", "global_name", default=None)
        )
