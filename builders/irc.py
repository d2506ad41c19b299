"""An IRC log with no annotations."""

import datetime
import re
from collections.abc import Iterator, Sequence

from turnloom._core.counts import changed
from turnloom._io.files import File
from turnloom._io.text import BAD_BYTE, filled_lines
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import ChatLog, Message, names_of
from turnloom.builders._base.signatures import with_sign
from turnloom.builders._readers.irc_lines import TIMED, is_log, speech_in
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.times import DAY
from turnloom.builders._readers.values import shown
from turnloom.errors import RecordError

__all__ = ["IrcBuilder"]

_EVENT = re.compile(r"===|---|\*\*\*|Session (Start|Close|Ident|Time)|\S+ \d{4}-\d\d-\d\d ===")
_COLOURS = re.compile(r"\x03(?:\d\d?(?:,\d\d?)?)?|[\x02\x0f\x16\x1d\x1f]")
_SLACK_SECONDS = 120  # by which a log's lines can be out of order


class IrcBuilder(ChatCorpus):
    """An IRC log, as irssi, WeeChat, ZNC, HexChat, mIRC and logging bots write it."""

    corpus = "irc"
    suffixes = (".txt", ".log", ".weechatlog")
    download_hint = "It is your client's own log."

    def _select(self, files: list[File]) -> list[File]:
        return with_sign(super()._select(files), self.config.encoding, is_log)

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        [reader] = readers
        lines = filled_lines(reader.file, reader.encoding)
        yield ChatLog(list(reader.records(lines, _Log(reader).message)), in_order=True)


class _Log:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._seconds: float | None = None

    def message(self, line: str) -> Message:
        reader = self._reader
        reader.count(changed("undecodable bytes replaced"), line.count(BAD_BYTE))  # each client sent its own encoding
        line = _COLOURS.sub("", line.replace(BAD_BYTE, "\ufffd")).lstrip(" ")
        if timed := TIMED.fullmatch(line):
            self._seconds = self._time(timed)
        elif not _EVENT.match(line):
            raise RecordError("not a log line", f"expected a line such as '[12:34] <nick> text', found {shown(line)}")
        nick, text = (timed and speech_in(timed["rest"])) or (None, "")
        speaker = nick and nick.lower()
        names = names_of(speaker, nick)
        return Message("", speaker, text, reader.file, reader.line, self._seconds, is_notice=not nick, names=names)

    def _time(self, timed: re.Match[str]) -> float:
        """A clock with no date passes midnight where it must."""
        clock = 3600 * int(timed["hour"]) + 60 * int(timed["minute"]) + int(timed["second"] or 0)
        if not timed["date"]:
            before = clock if self._seconds is None else self._seconds
            return before + (clock - before + _SLACK_SECONDS) % DAY - _SLACK_SECONDS
        try:
            return datetime.datetime.fromisoformat(f"{timed['date']}T00:00Z").timestamp() + clock
        except ValueError:
            raise RecordError("not a time", f"{shown(timed['date'])} is no date") from None
