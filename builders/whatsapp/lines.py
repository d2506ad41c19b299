"""Where the date, the clock and the sender stand in each line.

With their digits made 0, the starts of a chat's lines are few, however long it is. Python parses each of those once.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING
from turnloom._core.ragged import Array, Ragged, bytes_of, gather, numbers, texts_of
from turnloom.builders._readers.whatsapp_headers import header_of

_SENDER = re.compile(r"([^\n]{1,120}?)[ \xa0]?:(?:[ \xa0]|$)")
_PARTS = ("time", "date", "hour", "minute", "second", "sender", "prefix")
_LONGEST_BYTES = 1024
_NO_DIGITS = np.frombuffer(bytes.maketrans(b"123456789", b"0" * 9), np.uint8)


class _Layout(NamedTuple):
    shape: str | None  # None for a line with no header
    half: int  # of the day, as `Header.half` gives it
    spans: list[tuple[int, int]]  # of `_PARTS`, in bytes. The prefix is all before the text.


class Lines:
    def __init__(self, lines: pa.Array) -> None:
        self._bytes = text = bytes_of(lines)
        # A line's start runs to the colon after its sender. On old iPhones the time ends in a colon too.
        ends = _after_colon(text, np.zeros(len(text), np.int64))
        codes, layouts = _layouts(text.head(ends))
        rows = np.flatnonzero(np.array([layout.shape is None for layout in layouts])[codes] & (ends < text.lengths))
        others = text.take(rows)
        later_codes, later = _layouts(others.head(_after_colon(others, ends[rows])))
        codes[rows], layouts = len(layouts) + later_codes, layouts + later
        self._codes, self._spans = codes, np.array([layout.spans for layout in layouts], np.int64)
        self.shapes = pa.array([layout.shape for layout in layouts], STRING).take(codes)
        self.halves = np.array([layout.half for layout in layouts])[codes]

    def part(self, name: str, rows: Array) -> pa.Array:
        """Empty where a line has none."""
        starts, ends = self._spans[self._codes[rows], _PARTS.index(name)].T
        return texts_of(gather(self._bytes.values, self._bytes.offsets[rows] + starts, ends - starts))

    def without_prefixes(self, rows: Array) -> pa.Array:
        """All lines, of which these have lost what stands before their text."""
        starts = np.zeros(len(self._bytes), np.int64)
        starts[rows] = self._spans[self._codes[rows], _PARTS.index("prefix"), 1]
        return texts_of(self._bytes.cut(starts, self._bytes.lengths))


def _after_colon(lines: Ragged, starts: Array) -> Array:
    found = numbers(pc.find_substring(_binary(lines.cut(starts, lines.lengths)), ": "))
    return np.minimum(np.where(found < 0, lines.lengths, starts + found + 2), _LONGEST_BYTES)


def _layouts(starts: Ragged) -> tuple[Array, list[_Layout]]:
    """The distinct ones, and for each start the number of its own."""
    coded = _binary(Ragged(_NO_DIGITS[starts.values], starts.offsets)).dictionary_encode()
    distinct = [_layout(start.decode(errors="ignore")) for start in coded.dictionary.to_pylist()]
    return numbers(coded.indices).astype(np.int64), distinct


def _binary(rows: Ragged) -> pa.Array:
    """A cut may halve a character."""
    return texts_of(rows).view(pa.large_binary())


def _layout(start: str) -> _Layout:
    if (header := header_of(start)) is None:
        return _Layout(None, -1, [(0, 0)] * len(_PARTS))
    end = len(start) - len(header.rest)
    sender = _SENDER.match(start, end) or _SENDER.match(start.rstrip(), end)
    # In `Kim changed the subject to "Trip: May"`, the colon is inside quotation marks.
    if sender and len(re.findall('["“”„«»]', sender[1])) % 2:
        sender = None
    spans = [*map(header.span, _PARTS[:5]), sender.span(1) if sender else (0, 0), (0, sender.end() if sender else end)]
    return _Layout(header.shape, header.half, [(len(start[:a].encode()), len(start[:b].encode())) for a, b in spans])
