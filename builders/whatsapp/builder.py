"""The corpus: from an export's lines to its messages."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import SPACES, STRING, flags, mapped, text_lengths
from turnloom._core.counts import counted
from turnloom._core.ragged import Array, Ragged, nest, numbers
from turnloom._io.files import File
from turnloom._io.text import BAD_BYTE, RECORD_LIMIT, numbered_lines, too_large, undecodable
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import sources_in, texts
from turnloom.builders._base.signatures import with_sign
from turnloom.builders._readers.config import TimedConfig
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.timeline import Moments, Timeline
from turnloom.builders._readers.times import Moment, as_moment
from turnloom.builders._readers.values import shown
from turnloom.builders._readers.whatsapp_headers import TITLE_LINES, Header, header_of, plain
from turnloom.builders.whatsapp.lines import Lines
from turnloom.builders.whatsapp.texts import LEFT_TO_RIGHT, mentioned, name_of, said
from turnloom.errors import InputError, RecordError
from turnloom.processing.messages.table import as_lists, kinds_of, times_of

_MOST_PASTED_LINES = 50


class WhatsAppBuilder(ChatCorpus):
    """A WhatsApp chat's export, as a .txt or a zip, from Android or an iPhone in any locale."""

    corpus = "whatsapp"
    suffixes = (".txt",)
    BUILDER_CONFIG_CLASS = TimedConfig
    download_hint = "Use Export chat in the chat's menu."

    def _select(self, files: list[File]) -> list[File]:
        return with_sign(super()._select(files), self.config.encoding, _has_header)

    def _chat_tables(self, readers: Sequence[Reader]) -> Iterator[pa.Table]:
        [reader] = readers
        line_numbers, written, is_inside = _single_spaced(reader)
        first, all_lines = _first_header(line_numbers, written, reader), texts(written)
        lines = Lines(all_lines)
        starts = _message_starts(lines, first, written, is_inside, reader)
        bounds, numbered = np.append(starts, len(written)), line_numbers[starts]
        # A line with no header goes on with the message before it.
        bodies = nest(pc.utf8_rtrim(lines.without_prefixes(starts), SPACES), bounds)
        whole = pc.utf8_rtrim(pc.binary_join(bodies, pa.scalar("\n", STRING)), SPACES)
        if (is_large := text_lengths(whole) > RECORD_LIMIT).any():
            raise too_large(reader.file, numbered[is_large.argmax()])

        moments, faults = _moments(lines, starts, self.config.time_format)
        is_broken = Ragged(np.array([BAD_BYTE in line for line in written[starts[0] :]]), bounds - starts[0])
        faults |= dict.fromkeys(np.flatnonzero(is_broken.sums(is_broken.values)).tolist(), undecodable(reader.encoding))
        if faults:
            records = ((line, faults.get(row, row)) for row, line in enumerate(numbered.tolist()))
            rows = np.array(list(reader.records(records, lambda row: row)), np.int64)
            starts, numbered, whole, moments = starts[rows], numbered[rows], whole.take(rows), moments.take(rows)
        if not len(starts):
            return

        senders, has_attachment = lines.part("sender", starts), flags(pc.starts_with(all_lines, LEFT_TO_RIGHT))[starts]
        is_notice = text_lengths(senders) == 0
        text = pc.if_else(is_notice, "", said(whole, has_attachment, first.style == "android"))
        timeline = Timeline(moments, reader, numbered, lambda row: plain(lines.part("time", starts)[row].as_py()))
        names = mapped(senders, name_of)
        yield pa.table(
            {
                "chat": np.zeros(len(starts), np.int64),
                # The file has the order in which messages came. Their clocks follow the phone across time zones.
                "in_order": np.ones(len(starts), bool),
                "parents": as_lists(pa.nulls(len(starts), STRING)),
                # WhatsApp's own lines come under the name of the group, which is no speaker.
                "speaker": pc.if_else(pc.is_in(names, pc.unique(names.filter(text_lengths(text) > 0))), names, None),
                "text": text,
                "time": times_of(timeline.seconds(rising=~is_notice)),  # a notice can carry the date of the export
                "kind": kinds_of(text, notice=is_notice),
                "source": sources_in([reader.file], "line", numbered),
                "names": mentioned(whole),
            }
        )


def _has_header(head: str) -> bool:
    return any(map(header_of, head.splitlines()[:TITLE_LINES]))


def _single_spaced(reader: Reader) -> tuple[Array, list[str], Array]:
    """Numbers, lines and `_are_inside`. An empty line after every line comes from how the file was saved."""
    every = [line for _, line in numbered_lines(reader.file, reader.encoding, keeps_returns=True)]
    lines = list(itertools.dropwhile(lambda line: not line.strip(), every))
    step = 1 if any(line.strip() for line in lines[1::2]) else 2
    written = [line.rstrip("\r") for line in lines[::step]]
    return np.arange(len(every) - len(lines), len(every), step) + 1, written, _are_inside(lines[::step])


def _are_inside(lines: list[str]) -> Array:
    """An iPhone ends a message with CRLF, and the lines within it with LF. A long run of those is another export."""
    ends = np.flatnonzero([line.endswith("\r") for line in lines])
    is_inside, sizes = np.zeros(len(lines), bool), np.diff(ends)
    if len(ends):
        is_inside[ends[0] + 1 : ends[-1] + 1] = np.repeat(sizes <= _MOST_PASTED_LINES, sizes)
        is_inside[ends[ends < len(lines) - 1] + 1] = False
    return is_inside


def _first_header(line_numbers: Array, lines: list[str], reader: Reader) -> Header:
    if header := next(filter(None, map(header_of, lines[:TITLE_LINES])), None):
        return header
    number, line = (line_numbers[0], lines[0]) if lines else (1, "")
    if BAD_BYTE in line:
        raise InputError(f"{reader.file.name}, line {number}: {undecodable(reader.encoding)}.")
    raise InputError(
        f"{reader.file.name}, line {number}: expected a message such as '31/01/2024, 13:45 - Name: text', found "
        f"{shown(line)}. Pass the .txt or the zip that WhatsApp's Export chat makes."
    )


def _message_starts(lines: Lines, first: Header, written: list[str], is_inside: Array, reader: Reader) -> Array:
    """A header of another shape than the first was pasted from another export."""
    starts = np.flatnonzero(flags(pc.equal(lines.shapes, first.shape)) & ~is_inside)
    if titles := sum(bool(line.strip()) for line in written[: starts[0]]):
        reader.count(counted("lines above the first message"), titles)
    if pasted := len(written) - lines.shapes.null_count - len(starts):
        reader.count(counted("lines pasted from another chat"), pasted)
    if pasted - (is_inside & numbers(lines.shapes.is_valid())).sum() > len(starts) / 4:
        warn(
            reader,
            f"{pasted:,} lines start as those of another phone's export do, and are read as pasted text. "
            "If exports were joined, pass each as a file of its own.",
        )
    return starts


def _moments(lines: Lines, starts: Array, pattern: str | None) -> tuple[Moments, dict[int, RecordError]]:
    """With the fault of each message whose date is none. `pattern` is for `strptime`, and only its date counts."""
    fields = re.search("%[dmyYbB].*%[dmyYbB]", pattern or "")  # %d/%m/%y of "%d/%m/%y, %H:%M"
    dates, days, faults = lines.part("date", starts).dictionary_encode(), list[Moment | None](), {}
    for number, date in enumerate(dates.dictionary.to_pylist()):
        try:
            days.append(as_moment(plain(date), "the date", fields[0] if fields else pattern, ", or pass --time-format"))
        except RecordError as error:
            days.append(None)
            faults[number] = error
    hours, minutes, seconds = (
        numbers(mapped(lines.part(name, starts), lambda digits: int(plain(digits) or 0), pa.int64()))
        for name in ("hour", "minute", "second")
    )
    halves, codes = lines.halves[starts], numbers(dates.indices)
    moments, hours = Moments.of(days).take(codes), np.where(halves < 0, hours, hours % 12 + 12 * halves)
    by_row = {row: faults[codes[row]] for row in np.flatnonzero(np.isin(codes, list(faults))).tolist()}
    return moments._replace(seconds=moments.seconds + 3600 * hours + 60 * minutes + seconds), by_row
