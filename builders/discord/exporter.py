"""What DiscordChatExporter's JSON and CSV share, and the CSV itself, which `messages` reads too."""

import functools
import re
from collections.abc import Sequence, Set

import numpy as np

from turnloom.builders._base.chat_log import ChatLog, Message, kept_in, names_of
from turnloom.builders._readers.chat_values import as_speaker
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.notices import DISCORD_CSV
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.timeline import Moments, Timeline
from turnloom.builders._readers.times import Moment, as_moment
from turnloom.builders._readers.values import plain_name

DELETED = "Deleted User"  # one account stands in for all that were deleted

_COLUMNS = ("AuthorID", "Author", "Date", "Content")
_TIME_REMEDY = "Export the channel as JSON, or pass --corpus messages with --time-format."
_REACTIONS = re.compile(r" \((\d{1,9})\)")  # each is an emoji and its count
_EMOJI = re.compile(r"<a?(:\w+:)\d+>")


class Authors:
    """A webhook posts for many people under one id. The first of its names keeps the id, which mentions use."""

    def __init__(self) -> None:
        self._first_names: dict[str, object] = {}

    def speaker(self, id: str | None, name: object) -> str | None:
        return id if id is None or self._first_names.setdefault(id, name) == name else f"{id}/{name}"


def with_emoji_names(text: str) -> str:
    return _EMOJI.sub(r"\1", text)


def is_discord_csv(keys: Set[str]) -> bool:
    """`keys` are in plain form."""
    return keys >= {*map(plain_name, _COLUMNS), "attachments"} and len(keys - {""}) <= 6


def read_discord_csv(readers: Sequence[Reader], config: ChatConfig) -> ChatLog:
    """It has neither the messages' ids nor their replies."""
    chat, authors = ChatLog(), Authors()

    def parse(row: dict[str, str], reader: Reader) -> tuple[Message, Moment | None, str]:
        name = re.sub(r"#\d{4}$", "", row["Author"].strip())
        speaker = None if name == DELETED else authors.speaker(as_speaker(row["AuthorID"], "AuthorID"), name)
        text = with_emoji_names(row["Content"])
        is_notice = bool(DISCORD_CSV.fullmatch(text.strip()))
        message = Message("", speaker, text, reader.file, reader.line, is_notice=is_notice)
        message.names, message.kept = names_of(speaker, name), kept_in(row, config)
        message.score = sum(map(int, _REACTIONS.findall(row.get("reactions") or "")))
        return message, as_moment(row["Date"], "Date"), row["Date"]

    for reader in readers:
        if rows := list(reader.table(functools.partial(parse, reader=reader), _COLUMNS)):
            messages, moments, written = zip(*rows, strict=True)
            lines = np.array([message.line for message in messages])
            times = Timeline(Moments.of(moments), reader, lines, written.__getitem__, _TIME_REMEDY).seconds()
            for message, time in zip(messages, times.tolist(), strict=True):
                message.time = time
            chat.messages += messages
    return chat
