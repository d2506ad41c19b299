"""Ubuntu IRC logs with annotated reply links (Kummerfeld et al. 2019)."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from turnloom._core.counts import changed
from turnloom._io.files import File, plain_path
from turnloom._io.finding import split_by_name
from turnloom._io.text import BAD_BYTE, filled_lines
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import ChatLog, Message, Name, names_of
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_int, shown
from turnloom.errors import InputError, RecordError
from turnloom.processing.messages.link import FROM_MISSING

__all__ = ["IrcDisentanglementBuilder"]

_LOG, _ASCII_LOG, _LINKS = ".raw.txt", ".ascii.txt", ".annotation.txt"
_SUFFIX = re.compile(r"\.(raw|ascii|tok|annotation)\.txt$", re.IGNORECASE)
_CHANNEL_AND_DAY = re.compile(r"\S+ \d{4}-\d\d-\d\d (?=\[|===)")  # as the logs of new-domains start each line
_TIMED = re.compile(r"\[(\d\d?):(\d\d)(?::\d\d)?\] *(.*)", re.DOTALL)
_SAID = re.compile(r"<[ @+]?([^>]+)>(.*)|\* +(\S+)(.*)", re.DOTALL)
_ACTION = re.compile(r"=== +(\S+)(.*)", re.DOTALL)  # how older logs write /me
_EVENT = re.compile(
    r"=== +(?:mode/|\.\.\[topic|topic/|Topic for |Netsplit |\S+ +(?:\[.*\] +)?(?:has (?:joined|left) [#&]|has quit\b"
    r"|is now known as (?P<renamed>\S+)|changed the topic of |was kicked (?:off|from) "
    r"|(?:entered|left) the room(?:\.| \()|has changed the topic to))"
)
_OTHER_CORPORA = {"annotation-process", "channel-two", "new-domains"}  # folders beside train, dev and test
_CLOCK_MINUTES = 12 * 60  # some logs have a 12-hour clock, with no AM or PM


class IrcDisentanglementBuilder(ChatCorpus):
    """Ubuntu IRC logs whose reply links were annotated line by line."""

    corpus = "irc-disentanglement"
    _is_private, _keeps_bots = False, True
    suffixes = (_LOG, _ASCII_LOG, _LINKS)
    _link_advice = "Check that the annotations are those of this log, as PARENT CHILD with lines counted from 0."

    def _addresses(self) -> Sequence[str]:
        return ["https://github.com/jkkummerfeld/irc-disentanglement/zipball/master"]

    def _select(self, files: list[File]) -> list[File]:
        """The other corpora of the repository are not poured into the Ubuntu corpus's splits.

        Nor is channel-two's log named all read beside its dev and test, which it holds.
        """
        files = _without_copies(super()._select(files))
        if any(_split_of_folder(file.path) for file in files):
            return [file for file in files if _OTHER_CORPORA.isdisjoint(file.path.parts[-3:-1])]
        has_splits = any(self._split_of(file.path) for file in files)
        return [file for file in files if not (has_splits and ".all." in file.path.name)]

    def _split_of(self, path: PurePosixPath) -> str | None:
        part = PurePosixPath(_SUFFIX.sub("", path.name)).suffix[1:]  # dev of channel-two.dev.raw.txt
        return _split_of_folder(path) or (split_by_name(PurePosixPath(part)) if part.isalpha() else None)

    def _groups(self, files: list[File]) -> list[list[File]]:
        """Each log, then its annotations."""
        groups: dict[str, list[File]] = {}
        for file in sorted(_without_copies(files), key=_is_links):
            groups.setdefault(_name(file), []).append(file)
        if not groups:
            raise InputError(f"{files[0].name} is a converted copy of a log. Pass NAME{_LOG} and NAME{_LINKS}.")
        return list(groups.values())

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        log, *links = readers
        if _is_links(log.file):
            raise InputError(f"{log.file.name} has no NAME{_LOG} with it. Pass both files, or their folder.")
        chat = _Log(log).read()
        if not chat.messages:
            return
        if len(links) != 1 or not _is_links(links[0].file):
            raise InputError(f"{log.file.name} needs one NAME{_LINKS} with it. Pass both files, or their folder.")
        _add_links(chat, links[0])
        yield chat


def _is_links(file: File) -> bool:
    return file.path.name.lower().endswith(_LINKS)


def _name(file: File) -> str:
    return _SUFFIX.sub("", str(plain_path(file.name)))


def _without_copies(files: list[File]) -> list[File]:
    """A log's tokenized copy is never read, and its ASCII copy only where the raw one is missing."""
    raw = {_name(file) for file in files if file.path.name.lower().endswith(_LOG)}
    copies = {file: (".tok.txt", _ASCII_LOG) if _name(file) in raw else ".tok.txt" for file in files}
    return [file for file in files if not file.path.name.lower().endswith(copies[file])]


def _split_of_folder(path: PurePosixPath) -> str | None:
    folder = path.parent.name
    return split_by_name(PurePosixPath(folder)) if folder.isalpha() else None


class _Log:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._chat = reader, ChatLog(has_links=True, in_order=True)
        self._minutes: int | None = None

    def read(self) -> ChatLog:
        reader = self._reader
        lines = filled_lines(reader.file, reader.encoding)
        # Numbered before they are parsed, so that a skipped line shifts no link.
        records = ((line, (str(index), text)) for index, (line, text) in enumerate(lines))
        self._chat.messages = list(reader.records(records, self._message))
        return self._chat

    def _message(self, record: tuple[str, str]) -> Message:
        id, line = record
        if BAD_BYTE in line:  # everyone's client sent its own encoding
            self._reader.count(changed("undecodable bytes replaced"), line.count(BAD_BYTE))
            line = line.replace(BAD_BYTE, "\ufffd")
        prefix = _CHANNEL_AND_DAY.match(line)
        nick, text, renamed = self._speech(line[prefix.end() :] if prefix else line.lstrip())
        speaker = nick.lower() if nick else None
        time = None if self._minutes is None else 60.0 * self._minutes
        file, names = self._reader.file, names_of(speaker, nick) + renamed
        return Message(id, speaker, text or "", file, self._reader.line, time, is_notice=text is None, names=names)

    def _speech(self, line: str) -> tuple[str | None, str | None, tuple[Name, ...]]:
        """Whom the line is by or about, what they said, if anything, and any new name that they take."""
        if timed := _TIMED.fullmatch(line):
            minutes = 60 * int(timed[1]) + int(timed[2])
            before = minutes if self._minutes is None else self._minutes
            self._minutes = before + (minutes - before) % _CLOCK_MINUTES
            said = _SAID.fullmatch(timed[3])
            return (said[1] or said[3], said[2] or said[4] or "", ()) if said else (None, None, ())
        if not line.startswith("==="):
            raise RecordError("not a log line", f"expected '[12:34] <nick> text' or '=== event', found {shown(line)}")
        action, event = _ACTION.fullmatch(line), _EVENT.match(line)
        renamed = names_of(event["renamed"].lower(), event["renamed"]) if event and event["renamed"] else ()
        return (action[1], None if event else action[2], renamed) if action else (None, None, ())


def _add_links(chat: ChatLog, reader: Reader) -> None:
    order = itertools.count()

    def parse(line: str) -> tuple[int, int] | None:
        cells = re.findall(r'[^\s,;"]+', line)
        if not next(order) and [cell.lower() for cell in cells[:2]] == ["parent", "child"]:
            return None
        if len(cells) < 2:
            raise RecordError("short line", f"expected 'PARENT CHILD -', found {shown(line)}")
        return as_int(cells[0], "the parent"), as_int(cells[1], "the child")

    messages = {message.id: message for message in chat.messages}
    links = list(reader.lines(parse))
    first = min((child for _, child in links), default=len(messages))
    for message in chat.messages:  # most logs start with 1,000 lines that the annotators had only as context
        message.is_labelled = int(message.id) >= first
    for parent, child in links:
        if str(child) not in messages:
            reader.count(FROM_MISSING)
        elif parent != child:  # a link to itself starts a conversation
            messages[str(child)].parents += (str(parent),)
