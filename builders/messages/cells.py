"""What a table's cells hold, by the part that each column plays. Both of its readers give this."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from turnloom._core.arrow import STRING
from turnloom._core.ragged import Array
from turnloom.builders._readers.chat_values import as_id, as_parents, as_said, as_score, as_speaker, optional_id
from turnloom.builders._readers.timeline import Moments
from turnloom.builders._readers.times import DAY, Moment, as_moment
from turnloom.builders._readers.values import shown
from turnloom.errors import RecordError

_TIME_REMEDY = ", or pass --time-format or --time-column ''"


class Cells(NamedTuple):
    table: pa.Table  # a column for each of `READERS`, `line`, `role`, and the kept ones
    moments: Moments
    written: Callable[[int], Any]  # a row's time
    chosen: dict[str, str]  # for each part, the first column that was found
    keys: list[str]  # all the file's columns
    suspects: dict[str, Array]  # the codes of unused columns that look as if they told chats apart


def _addressee(value: Any) -> str | None:
    """A message to several people is for nobody in particular."""
    return None if isinstance(value, list | dict | bool) else as_speaker(value, "the addressee")


def _is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "1", "1.0", "yes")


class ValueReader(NamedTuple):
    read: Callable[[Any], Any]
    kind: pa.DataType = STRING


# In the order in which a record's faults are named. A column that the file lacks is read as None, but for `id`.
READERS = {
    "id": ValueReader(lambda value: as_id(value, "the id")),
    "speaker": ValueReader(lambda value: as_speaker(value, "the speaker")),
    "text": ValueReader(lambda value: as_said(value, "the text")),
    "reply": ValueReader(lambda value: as_parents(value, "the reply target"), pa.large_list(STRING)),
    "addressee": ValueReader(_addressee),
    "conversation": ValueReader(lambda value: optional_id(value, "the conversation")),
    "thread": ValueReader(lambda value: optional_id(value, "the thread")),
    "name": ValueReader(lambda value: value if isinstance(value, str) else None),
    "bot": ValueReader(_is_true, pa.bool_()),
    "deleted": ValueReader(_is_true, pa.bool_()),
    **dict.fromkeys(["score", "rank", "turn"], ValueReader(as_score, pa.float64())),
}


def moment_of(day: Any, clock: Any, pattern: str | None) -> Moment | None:
    """From the column of times, and the one of clocks that may stand beside a column of dates."""
    if clock is None or clock == "" or not day:
        return as_moment(day, "the time", pattern, _TIME_REMEDY)
    if pattern:
        with contextlib.suppress(RecordError):  # it may be for the date alone
            return as_moment(f"{day} {clock}", "the time", pattern)
    start = as_moment(day, "the date", pattern, _TIME_REMEDY) or Moment(0)
    is_sheet_day = start.day is None and start.seconds < DAY  # such days become seconds later, all at once
    if start.seconds % (1 if is_sheet_day else DAY):  # it has a clock of its own
        return start
    later = as_moment(clock, "the time", None, _TIME_REMEDY) or Moment(0)
    if later.day or later.seconds > DAY:  # it has a date of its own
        return later
    is_fraction = not later.is_clock and later.seconds < 1  # as a spreadsheet keeps a clock
    if not (later.is_clock or is_fraction):
        raise RecordError("not a time", f"the time {shown(clock)} is no clock; write it as 13:45{_TIME_REMEDY}")
    seconds = later.seconds * (DAY if is_fraction else 1)
    return start._replace(seconds=start.seconds + seconds / (DAY if is_sheet_day else 1))
