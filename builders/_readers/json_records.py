"""JSON records with their line numbers, read incrementally from JSON lines, a list, or a list inside objects.

The standard decoder parses each record. This module only walks the containers around them, because
incremental JSON libraries give no line numbers and cannot go on after a bad line.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from turnloom._io.files import File
from turnloom._io.text import BAD_BYTE, RECORD_LIMIT, open_text, too_large, undecodable
from turnloom.builders._readers.values import plain_name
from turnloom.errors import InputError, RecordError

JSON_START = re.compile(r'\s*(\{|\[\s*[{\[\]"])')

_DEPTH_LIMIT = 100
_BLOCK = 1 << 18
_SPACE = re.compile(r"[ \t\r\n\ufeff\x1a]+")
_decode = json.JSONDecoder(strict=False).raw_decode  # not strict: real logs have control characters in strings


class Enclosing(NamedTuple):
    """Where a record was: the key of its list, and the keys that came before it in the objects around it.

    The records of one list share one such object. `is_listed` is False for a record that is in no list.
    """

    key: str | None
    fields: dict[str, Any]
    is_listed: bool = False


class Search(NamedTuple):
    """Where records are looked for, besides the top of a file.

    Attributes:
        inside: The keys of containers that hold records.
        is_record: Tells an object that is a record, though it has such a key.
        by_id: Whether records may be the values of one object, each under its id. It needs `is_record`.
    """

    inside: Collection[str] = ()
    is_record: Callable[[dict[str, Any]], bool] = lambda record: False
    by_id: bool = False


_Found = tuple[int, Any, Enclosing]


def is_json(file: File, encoding: str) -> bool:
    """By its start. A table's first cell may be in brackets too."""
    with open_text(file, encoding) as (text, _):
        return bool(file.lines_before or JSON_START.match(text.read(1 << 12)))


def json_records(
    file: File, encoding: str, search: Search, mend: Callable[[str], str] | None = None
) -> Iterator[_Found]:
    """Each record, or the RecordError in its place.

    `mend` makes JSON of an exporter's faulty text, and gets many lines at a time.
    """
    with open_text(file, encoding) as (text, newline):

        def read(size: int) -> str:
            block = text.read(size)
            if mend is None:
                return block
            block += text.readline(_BLOCK)
            if block.endswith("\\"):  # a very long line is cut, but not inside an escape
                block += text.readline(_BLOCK)
            return mend(block)

        yield from _Walk(file, read, newline, encoding, search).top()


class _MalformedError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"not valid JSON ({problem})")
        self.line = line


class _Walk:
    def __init__(self, file: File, read: Callable[[int], str], newline: str, encoding: str, search: Search) -> None:
        self.file, self.read, self.newline, self.encoding, self.search = file, read, newline, encoding, search
        self.inside = set(map(plain_name, search.inside))
        self.buffer, self.at, self.line = "", 0, file.lines_before + 1
        self.dropped = 0  # characters of the file before the buffer
        # Where the outermost value began. None once records are being taken out of it: there is no way back then.
        self.start: int | None = None
        self.plain_keys: set[str] = set()  # of the last record; none of them is in `inside`

    def top(self) -> Iterator[_Found]:
        outside = Enclosing(None, {})
        while first := self._peek():
            line, self.start = self.line, self.dropped + self.at
            try:
                yield from self._list(Enclosing(None, {}, True), 1) if first == "[" else self._item(outside, 1)
            except _MalformedError as error:
                yield self._recover(error, line), RecordError("not valid JSON", str(error)), outside
            self.start = None

    def _recover(self, error: _MalformedError, line: int) -> int:
        """Go on after a bad record that began on `line`, and give the line to blame."""
        if self.start is None:  # inside a list there is no telling where the next record starts
            raise InputError(
                f"{self.file.name}, line {error.line}: {error}. "
                "Fix the line, or download the file again if it is cut off."
            ) from None
        # A line that is cut short runs on into the next ones, which may be sound. So go back.
        self.at, self.line, self.start = self.start - self.dropped, line, None
        if self.at > _BLOCK:  # the decoder counts the buffer's lines again for each error
            self.buffer, self.dropped, self.at = self.buffer[self.at :], self.dropped + self.at, 0
        pretty = self.buffer.startswith(("{\n", "{\r"), self.at)
        self._skip_to(self.newline + "{" if pretty else self.newline)
        return error.line if pretty else line

    def _item(self, around: Enclosing, depth: int) -> Iterable[_Found]:
        """A record, or an object that wraps records."""
        by_id = self.search.by_id and depth == 1
        if not ((self.inside or by_id) and self.buffer.startswith("{", self.at)):
            return [(self.line, self._value(depth), around)]
        try:  # most objects are records, and small
            value, end = _decode(self.buffer, self.at)
        except (ValueError, RecursionError):
            return self._object(around, depth)
        if by_id and not self.search.is_record(value):
            return self._object(around, depth)
        if not self.plain_keys.issuperset(value):
            if any(self._leads_on(key, isinstance(value[key], list | dict), value) for key in value):
                return self._object(around, depth)
            self.plain_keys = {key for key in value if plain_name(key) not in self.inside}
        return [(self.line, self._accept(value, end, depth), around)]

    def _leads_on(self, key: str, is_container: bool, fields: dict[str, Any]) -> bool:
        return is_container and plain_name(key) in self.inside and not self.search.is_record(fields)

    def _list(self, around: Enclosing, depth: int) -> Iterator[_Found]:
        if self.start is not None:
            self._advance(self.at + 1)
            holds_records = self._peek() in ("{", "[")
            self.line -= self.buffer.count(self.newline, self.start - self.dropped, self.at)
            self.at = self.start - self.dropped
            if holds_records:
                self.start = None
            else:  # one bad record, such as `[12:30] hello`, or an empty list
                line, value = self.line, self._value(depth)
                yield from [(line, value, around)] if value else []
                return
        for _ in self._entries("]", depth):
            yield from self._item(around, depth + 1)

    def _object(self, around: Enclosing, depth: int) -> Iterator[_Found]:
        line, start, wraps = self.line, self.dropped + self.at, False
        fields: dict[str, Any] = {}
        earlier: list[_Found] = []  # which are faulty records, if records by id follow them
        for _ in self._entries("}", depth):
            is_name = self._peek() == '"'
            key = self._value(depth + 1) if is_name else None
            if not is_name or self._peek() != ":":
                raise _MalformedError(self.line, "expecting a name and ':'")
            self._advance(self.at + 1)
            opening = self._peek()
            if not isinstance(key, str):  # its bytes do not decode, and this is the error
                self._value(depth + 1)
                fields[BAD_BYTE] = key
            elif self._leads_on(key, opening in ("[", "{"), fields):
                wraps, self.start = True, None
                within = Enclosing(key, around.fields | fields, opening == "[")
                yield from self._list(within, depth + 1) if opening == "[" else self._object(within, depth + 1)
            else:
                own_line, value = self.line, self._value(depth + 1)
                is_record = isinstance(value, dict) and self.search.by_id and self.search.is_record(value)
                if depth == 1 and self.search.by_id and (wraps or is_record):
                    wraps, self.start = True, None
                    yield from [*earlier, (own_line, value, Enclosing(key, {}))]
                    earlier = []
                else:
                    fields[key] = value
                    if self.search.by_id and isinstance(value, dict | RecordError):
                        earlier.append((own_line, value, Enclosing(key, {})))
            if not wraps and self.dropped + self.at - start > RECORD_LIMIT:
                raise too_large(self.file, line)
        if not wraps:
            yield line, next((value for value in fields.values() if isinstance(value, RecordError)), fields), around

    def _entries(self, closing: str, depth: int) -> Iterator[None]:
        """Stop at the start of each entry of the list or object that opens here."""
        if depth > _DEPTH_LIMIT:
            raise self._too_deep()
        self._advance(self.at + 1)
        while self._peek() != closing:
            yield
            following = self._peek()
            if following == ",":
                self._advance(self.at + 1)
            elif following != closing:
                raise _MalformedError(self.line, f"expecting ',' or '{closing}'")
        self._advance(self.at + 1)

    def _value(self, depth: int) -> Any:
        while True:
            try:
                value, end = _decode(self.buffer, self.at)
                if end < len(self.buffer) - 4 or not self._fill():  # a number may go on in the next block
                    return self._accept(value, end, depth)
            except RecursionError:
                raise self._too_deep() from None
            except json.JSONDecodeError as error:
                line = self.line + self.buffer.count(self.newline, self.at, error.pos)
                ran_out = error.pos >= len(self.buffer) - 16 or error.msg.startswith("Unterminated")
                if not (ran_out and self._fill()):
                    raise _MalformedError(line, error.msg.removesuffix(" starting at").lower()) from None
            except InputError:
                raise
            except ValueError:
                raise _MalformedError(self.line, "a number is too long") from None

    def _accept(self, value: Any, end: int, depth: int) -> Any:
        source = self.buffer[self.at : end]
        if len(source) > RECORD_LIMIT:
            raise too_large(self.file, self.line)
        if depth + source.count("[") + source.count("{") > _DEPTH_LIMIT and depth + _depth(value) - 1 > _DEPTH_LIMIT:
            raise self._too_deep()
        self._advance(end)
        return undecodable(self.encoding) if BAD_BYTE in source else value

    def _fill(self) -> bool:
        """Read on, doubling what is held. At the end of the file, False, and the buffer stays as it is."""
        keep = self.at if self.start is None else self.start - self.dropped
        held = len(self.buffer) - keep
        if held > RECORD_LIMIT:
            raise too_large(self.file, self.line)
        more = self.read(min(max(held, _BLOCK), RECORD_LIMIT + 1 - held))
        if more:
            self.buffer, self.at, self.dropped = self.buffer[keep:] + more, self.at - keep, self.dropped + keep
        return bool(more)

    def _peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            if space := _SPACE.match(self.buffer, self.at):
                self._advance(space.end())
            if self.at < len(self.buffer) - 1 or not self._fill():
                return self.buffer[self.at : self.at + 1]

    def _advance(self, to: int) -> None:
        self.line += self.buffer.count(self.newline, self.at, to)
        self.at = to

    def _skip_to(self, marker: str) -> None:
        while (found := self.buffer.find(marker, self.at)) < 0:
            if not self._fill():
                return self._advance(len(self.buffer))
        return self._advance(found + 1)

    def _too_deep(self) -> InputError:
        return InputError(
            f"{self.file.name}, line {self.line}: JSON is nested deeper than the limit of {_DEPTH_LIMIT} levels. "
            "Check that this is the right file."
        )


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if type(item) is dict or type(item) is list]:
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
        depth += 1
    return depth
