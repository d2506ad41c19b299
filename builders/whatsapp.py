"""A chat that WhatsApp exported, from Android or an iPhone."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnloom._core.counts import counted
from turnloom._io.files import File
from turnloom._io.text import BAD_BYTE, RECORD_LIMIT, numbered_lines, too_large, undecodable
from turnloom.builders._shared.chats.base import ChatCorpus
from turnloom.builders._shared.chats.config import TimedConfig
from turnloom.builders._shared.chats.headers import MARKS, TITLE_LINES, Header, header_of, moment_of
from turnloom.builders._shared.chats.message import ChatLog, Message
from turnloom.builders._shared.chats.timeline import Timeline
from turnloom.builders._shared.lookalikes import with_sign
from turnloom.builders._shared.notes import warn
from turnloom.builders._shared.reader import Reader
from turnloom.builders._shared.values import shown
from turnloom.errors import InputError

__all__ = ["WhatsAppBuilder"]

_LEFT_TO_RIGHT = "\u200e"  # an iPhone puts it before WhatsApp's own words, in any language
_NO_MARKS = dict.fromkeys(map(ord, MARKS))
_SENDER = re.compile(r"([^\n]{1,120}?)[ \xa0]?:(?:[ \xa0]|$|(?=\n))")
_MENTION = re.compile("@\u2068([^\u2069\n]*)\u2069")
_EDITED = re.compile(
    r"\s*\u200e?<(?=[^\W\da-z]\w* )[^<>\n]*(?:edit|bearbeitet|modifi|bewerkt|измен|düzenlendi|تعديل|נערכה)[^<>\n]*>$"
)
# Android marks none of its own words. A caption follows on the next line.
_MEDIA = re.compile(
    r"""(?: <(?![a-z])[^\W\d]+(?:[ ][^\W\d]+){1,5}> | <[^\x00-\x7f]+> | <[\w ]+:[ ][^<>\n]+\.\w+>
          | (?:[A-Z]{3}-\d{8}-WA\d+\.\w* | [^\n]+\.vcf)[ ]\([^()\n]+\) | [^\n]+[ ]\(file[ ]attached\)
          | (?:image|video|audio|sticker|GIF|document)[ ]omitted
          | [\w ]+:[ ]https://maps\.google\.com/\S+
        )[ ]*(?:\n|$)""",
    re.VERBOSE,
)
_NOT_SAID = re.compile(
    r"""(?: this[ ]message[ ]was[ ]deleted | you[ ]deleted[ ]this[ ]message | waiting[ ]for[ ]this[ ]message.*
          | missed[ ](?:group[ ])?(?:voice|video)[ ]call | live[ ]location[ ]shared | (?-i:null|POLL:\n(?s:.*))
          | diese[ ]nachricht[ ]wurde[ ]gelöscht | du[ ]hast[ ]diese[ ]nachricht[ ]gelöscht
          | (?:se[ ]eliminó|eliminaste)[ ]este[ ]mensaje | este[ ]mensaje[ ]fue[ ]eliminado
          | (?:es[st]a[ ])?mensagem[ ](?:foi[ ])?apagada | você[ ]apagou[ ]esta[ ]mensagem
          | ce[ ]message[ ]a[ ]été[ ]supprimé | vous[ ]avez[ ]supprimé[ ]ce[ ]message
          | questo[ ]messaggio[ ]è[ ]stato[ ]eliminato | hai[ ]eliminato[ ]questo[ ]messaggio
          | dit[ ]bericht[ ]is[ ]verwijderd | je[ ]hebt[ ]dit[ ]bericht[ ]verwijderd
          | (?:\w+[ ])?сообщение[ ]удалено | вы[ ]удалили[ ]\w+[ ]сообщение | bu[ ]mesaj[ ]silindi
          | bu[ ]mesajı[ ]sildiniz
        )\.?""",
    re.VERBOSE | re.IGNORECASE,
)


class _Record(NamedTuple):
    header: Header
    has_attachment: bool
    lines: list[str]


class WhatsAppBuilder(ChatCorpus):
    """A WhatsApp chat's export, as a .txt or a zip, from Android or an iPhone in any locale."""

    corpus = "whatsapp"
    suffixes = (".txt",)
    BUILDER_CONFIG_CLASS = TimedConfig
    download_hint = "Use Export chat in the chat's menu."

    def _select(self, files: list[File]) -> list[File]:
        return with_sign(super()._select(files), self.config.encoding, _has_header)

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        [reader] = readers
        timeline, pattern = Timeline(reader, in_order=True), self.config.time_format

        # The file has the order in which messages came. Their clocks follow the phone across time zones.
        chat = ChatLog(infer_links=True, in_order=True)

        def parse(record: _Record) -> Message:
            message = _message(record, reader)
            for name in map(_name, _MENTION.findall("\n".join(record.lines))):  # also of members who say nothing
                chat.add_names(name, name)
            timeline.add(message, moment_of(record.header, pattern), record.header.parts["time"])
            return message

        chat.messages += reader.records(_records(reader), parse)
        timeline.settle([chat.messages])
        yield chat


def _has_header(head: str) -> bool:
    return any(map(header_of, head.splitlines()[:TITLE_LINES]))


def _records(reader: Reader) -> Iterator[tuple[int, _Record | Exception]]:
    """A line with no header goes on with the message before it. So does one that was pasted from another export."""
    lines = _single_spaced(list(numbered_lines(reader.file, reader.encoding)))
    _check_start(lines, reader)
    headers = {at: header for at, (_, line) in enumerate(lines) if (header := header_of(line))}
    shapes = {at: header.shape for at, header in headers.items()}
    own_shape = next(iter(shapes.values()))
    starts = [at for at, shape in shapes.items() if shape == own_shape]
    if titles := sum(bool(text.strip()) for _, text in lines[: starts[0]]):
        reader.count(counted("lines above the first message"), titles)
    if pasted := len(headers) - len(starts):
        reader.count(counted("lines pasted from another chat"), pasted)
    if pasted > len(starts) / 4:
        warn(
            reader,
            f"{pasted:,} lines start as those of another phone's export do, and are read as pasted text. "
            "If exports were joined, pass each as a file of its own.",
        )
    for start, end in itertools.pairwise([*starts, len(lines)]):
        (number, line), header = lines[start], headers[start]
        more = [text for _, text in lines[start + 1 : end]]
        record = _Record(header, line.startswith(_LEFT_TO_RIGHT), [header.rest, *more])
        if sum(map(len, record.lines)) > RECORD_LIMIT:
            raise too_large(reader.file, number)
        yield number, undecodable(reader.encoding) if any(BAD_BYTE in text for text in record.lines) else record


def _single_spaced(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """An empty line after every line comes from how the file was saved. Any other is part of a message."""
    lines = list(itertools.dropwhile(lambda line: not line[1].strip(), lines))
    return lines if any(text.strip() for _, text in lines[1::2]) else lines[::2]


def _check_start(lines: list[tuple[int, str]], reader: Reader) -> None:
    if any(header_of(line) for _, line in lines[:TITLE_LINES]):
        return
    number, line = lines[0] if lines else (1, "")
    if BAD_BYTE in line:
        raise InputError(f"{reader.file.name}, line {number}: {undecodable(reader.encoding)}.")
    raise InputError(
        f"{reader.file.name}, line {number}: expected a message such as '31/01/2024, 13:45 - Name: text', found "
        f"{shown(line)}. Pass the .txt or the zip that WhatsApp's Export chat makes."
    )


def _message(record: _Record, reader: Reader) -> Message:
    text = "\n".join(line.rstrip() for line in record.lines).rstrip()
    sender = _SENDER.match(text)
    # In `Kim changed the subject to "Trip: May"`, the colon is inside quotation marks.
    if sender is None or len(re.findall('["“”„«»]', sender[1])) % 2:
        return Message("", None, "", reader.file, reader.line, is_notice=True)
    said = _said(text[sender.end() :], record)
    # WhatsApp's own lines come under the name of the group, which is no speaker.
    speaker = _name(sender[1]) if said else None
    return Message("", speaker, said, reader.file, reader.line)


def _said(text: str, record: _Record) -> str:
    """Without what WhatsApp added, or put in the place of a picture or a deleted message."""
    if text.endswith(">"):
        text = text[:-100] + _EDITED.sub("", text[-100:])
    if record.header.style != "android" and (record.has_attachment or text.startswith(_LEFT_TO_RIGHT)):
        text = re.sub(r"^.*\.\w{2,4}( •)? $", "", text.partition(_LEFT_TO_RIGHT)[0])  # a document's name is no caption
    text = _MENTION.sub(lambda mention: f"@{_name(mention[1])}", text).translate(_NO_MARKS).strip()
    if media := _MEDIA.match(text):
        return text[media.end() :].strip()
    return "" if _NOT_SAID.fullmatch(text) else text


def _name(written: str) -> str:
    """Someone who is no contact has a tilde."""
    return " ".join(written.translate(_NO_MARKS).lstrip("~").split())
