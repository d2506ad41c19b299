"""Times as seconds. They order messages and show pauses, so a time with no zone can be taken as UTC."""

import contextlib
import functools
import math
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import dateutil.parser

from turnloom.builders._readers.chat_values import is_absent
from turnloom.builders._readers.values import shown
from turnloom.errors import RecordError
from turnloom.processing.messages.table import LATEST_SECONDS

DAY = 86_400
ORDERS = ("dmy", "mdy", "ymd")

_NUMBER = re.compile(r"-?\d+(\.\d+)?|\d{5,},\d+")
_COMPACT = re.compile(r"((?:19|20)\d{6})[_ ]?(\d{4}|\d{6}|\d{9})?")
_NUMERIC_DATE = re.compile(r"(\d{1,4}) ?[./年년-] ?(\d{1,2}) ?[./月월-] ?(\d{1,4})")
_SHORT_YEAR = re.compile(r"(\d\d?-[A-Za-z]{3}-)(\d\d)")  # a spreadsheet's 14-Mar-24
_CLOCK = re.compile(
    r"(?:^|T|[, ]+(?:at |- )?)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?: ?([AaPp])\.? ?[Mm]\b\.?)?"
    r"(?: ?(?:UTC|GMT|Z))?(?: ?([+-])(\d\d):?(\d\d)?)?(?=$|[, ])"
)
_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1))  # which differ in every part that a text may lack


class Day(NamedTuple):
    """A date's first second in each of `ORDERS`, or None where it cannot be read in that order."""

    dmy: int | None
    mdy: int | None
    ymd: int | None

    @property
    def certain(self) -> int | None:
        readings = set(self) - {None}
        return readings.pop() if len(readings) == 1 else None


class Moment(NamedTuple):
    """`day` is there for a date of three numbers, and `seconds` then count from its start."""

    seconds: float
    day: Day | None = None
    is_clock: bool = False  # with no date at all


def as_time(value: Any, what: str) -> float | None:
    """For a value that must be clear by itself."""
    moment = as_moment(value, what)
    if moment is None:
        return None
    start = moment.day.certain if moment.day else 0
    if start is None or moment.is_clock:
        raise ambiguous(value, what) if start is None else _no_time(value, what)
    return start + moment.seconds


def as_moment(value: Any, what: str, pattern: str | None = None, remedy: str = "") -> Moment | None:
    """`pattern` is for `strptime`. `remedy` ends the message about a time that cannot be read."""
    if isinstance(value, str):
        value = value.strip()
    if is_absent(value) or value == "":
        return None
    try:
        return _moment(value, pattern)
    except (ValueError, OverflowError, re.error):  # the last for a pattern that has a field twice
        raise _no_time(value, what, remedy, pattern) from None


def ambiguous(value: Any, what: str, remedy: str = "; write it as 2024-01-31 13:45:00") -> RecordError:
    problem = "does not show which of its numbers are the day, the month and the year"
    return RecordError("ambiguous date", f"{what} {shown(value)} {problem}{remedy}")


def _no_time(value: Any, what: str, remedy: str = "", pattern: str | None = None) -> RecordError:
    if pattern:
        return RecordError("not a time", f"{what} {shown(value)} does not fit --time-format {pattern!r}")
    problem = "is not a date and time; write it as 2024-01-31 13:45:00"
    return RecordError("not a time", f"{what} {shown(value)} {problem}{remedy}")


def _moment(value: Any, pattern: str | None) -> Moment:
    if isinstance(value, date):
        return Moment(_seconds(value))
    text = " ".join(str(value).split())
    if pattern:
        return _by_pattern(text, pattern)
    if compact := _COMPACT.fullmatch(text.removesuffix(".0")):
        with contextlib.suppress(ValueError):
            return Moment(_seconds(datetime.fromisoformat(f"{compact[1]}T{(compact[2] or '00')[:6]}")))
    if type(value) in (int, float, Decimal) or _NUMBER.fullmatch(text):
        return Moment(_epoch(float(text.replace(",", "."))))
    with contextlib.suppress(ValueError):
        return Moment(_seconds(datetime.fromisoformat(text)))
    if len(text) > 100:
        raise ValueError(text)
    clock = _CLOCK.search(text)
    rest = _without(clock) if clock else text
    seconds = _clock_seconds(clock) if clock else 0
    if not rest:
        return Moment(seconds, is_clock=True)
    day = _day_of(rest)
    return Moment(seconds, day) if isinstance(day, Day) else Moment(day + seconds)


def _by_pattern(text: str, pattern: str) -> Moment:
    """The pattern may be for the date alone."""
    try:
        return Moment(_seconds(datetime.strptime(text, pattern)))
    except ValueError:
        if (clock := _CLOCK.search(text)) is None:
            raise
        return Moment(_seconds(datetime.strptime(_without(clock), pattern)) + _clock_seconds(clock))


def _without(clock: re.Match[str]) -> str:
    return (clock.string[: clock.start()] + clock.string[clock.end() :]).strip(" ,·")


def _seconds(value: date) -> float:
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _epoch(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError(number)
    while abs(number) > LATEST_SECONDS:
        number /= 1000
    return number


def _clock_seconds(clock: re.Match[str]) -> float:
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half in "Pp")
    if hours > 23 or int(minute) > 59:
        raise ValueError(clock[0])
    ahead = (3600 * int(zone_hours) + 60 * int(zone_minutes)) * (-1 if sign == "-" else 1)
    return 3600 * hours + 60 * int(minute) + float(second.replace(",", ".")) - ahead


@functools.lru_cache(maxsize=4096)
def _day_of(text: str) -> Day | int:
    """dateutil guesses at the order of numbers and fills in what is missing, so both are ruled out here."""
    text = re.sub(r"^[^\W\d]+\.?,? (?=\d+[./-])|^[A-Za-z]+, (?=\d+\W+[A-Za-z]|[A-Za-z])", "", text)  # a weekday
    if numbers := _NUMERIC_DATE.fullmatch(text.rstrip(".日일")):
        first, second, third = numbers.groups()
        day = Day(_start(third, second, first), _start(third, first, second), _start(first, second, third))
        if day == (None, None, None):
            raise ValueError(text)
        return day
    if short := _SHORT_YEAR.fullmatch(text):
        text = f"{short[1]}20{short[2]}"
    if not (re.search(r"\b\d{4}\b", text) and re.search("[A-Za-z]{3}", text)) or len(re.findall(r"\d+", text)) != 2:
        raise ValueError(text)
    if re.search(r"\d{4} [A-Z]{3,4}$", text) and not text[:4].isdigit():  # a zone's name, which has several meanings
        raise ValueError(text)
    one, other = (dateutil.parser.parse(text, default=default, ignoretz=True) for default in _DEFAULTS)
    if one.date() != other.date() or (one.hour, other.hour) != (0, 1):
        raise ValueError(text)
    return int(_seconds(one.date()))


def _start(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    number = int(year) + 2000 * (len(year) == 2)
    try:
        return int(_seconds(date(number - 543 * (number > 2500), int(month), int(day))))  # Thai years are 543 ahead
    except ValueError:
        return None
