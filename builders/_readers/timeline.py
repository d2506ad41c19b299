"""The times of one file, read together. They can show what one value does not, such as the order of a date."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from turnloom._core.counts import changed
from turnloom._core.ragged import Array, run_starts
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.times import DAY, ORDERS, Day, Moment, ambiguous
from turnloom.errors import InputError

_SHEET_DAYS = (32_874, 54_789)  # 1990 to 2050, as a spreadsheet counts
_SHEET_EPOCH = 25_569  # its number for 1970-01-01
_NIGHT = 6 * 3600
_PASS_A_FORMAT = "Pass --time-format, such as '%d/%m/%Y' or '%m/%d/%y'."


class Moments(NamedTuple):
    """A `Moment` for each message, as arrays. `seconds` is NaN for none, and `day` is an index into `days`, or -1."""

    seconds: Array
    is_clock: Array
    day: Array
    days: Sequence[Day] = ()

    @classmethod
    def of(cls, moments: Sequence[Moment | None]) -> "Moments":
        days: dict[Day, int] = {}
        seconds = np.array([own.seconds if own else np.nan for own in moments], np.float64)
        day = np.array([days.setdefault(own.day, len(days)) if own and own.day else -1 for own in moments], np.int64)
        return cls(seconds, np.array([bool(own and own.is_clock) for own in moments], bool), day, list(days))

    @classmethod
    def of_seconds(cls, seconds: Array) -> "Moments":
        return cls(seconds, np.zeros(len(seconds), bool), np.full(len(seconds), -1))

    def take(self, rows: Array) -> "Moments":
        return Moments(self.seconds[rows], self.is_clock[rows], self.day[rows], self.days)


class Timeline(NamedTuple):
    """`lines` and `written` are for messages: each time's line, and by its row how it is written."""

    moments: Moments
    reader: Reader
    lines: Array
    written: Callable[[int], Any]
    remedy: str = _PASS_A_FORMAT  # for a file whose dates do not show their order

    def seconds(self, chats: Array | None = None, rising: Array | None = None) -> Array:
        """Each message's time, or NaN. `chats` stand together, and `rising` flags rows known to run from old to new."""
        moments = self.moments
        times, is_timed = moments.seconds + self._day_starts(rising)[moments.day], ~np.isnan(moments.seconds)
        if moments.is_clock.any():
            if (is_timed & ~moments.is_clock).any():
                raise InputError(
                    f"{self._where(int(moments.is_clock.argmax()))}: the time has no date, but other messages' times "
                    "do. Add the date, or pass --time-column '' to keep the file's order."
                )
            rows = np.flatnonzero(is_timed)
            for own in np.split(rows, [] if chats is None else run_starts(chats[rows])[1:]):
                times[own] = _with_days(times[own])
        elif is_timed.any() and ((_SHEET_DAYS[0] <= times) & (times < _SHEET_DAYS[1]))[is_timed].all():
            self.reader.count(changed("times read as a spreadsheet's days"), int(is_timed.sum()))
            times = np.round((times - _SHEET_EPOCH) * DAY)
        return np.asarray(times)

    def _day_starts(self, rising: Array | None) -> Array:
        """The first second of each of `days`, and then 0 for no day."""
        day, days = self.moments.day, self.moments.days
        is_unclear = np.array([*(own.certain is None for own in days), False])[day]
        if not is_unclear.any():
            return np.array([*(own.certain or 0 for own in days), 0])
        starts, used = dict(zip(ORDERS, np.array(days, np.float64).T, strict=True)), np.unique(day[day >= 0])
        orders = [order for order in ORDERS if not np.isnan(starts[order][used]).any()]
        if len(orders) > 1 and rising is not None:  # a traveller's clock may lose a day
            in_turn = day[rising & (day >= 0)]
            orders = [order for order in orders if (np.diff(starts[order][in_turn]) >= -DAY).all()] or orders
        # 13.03.24 could be in 2013. The year is last, unless the dates would then lie further apart.
        spans = [np.ptp(starts[order][used]) for order in orders]
        if len(orders) > 1 and "ymd" in orders and min(spans[:-1]) <= spans[-1]:
            orders.remove("ymd")
        if len({starts[order][used].tobytes() for order in orders}) == 1:
            return np.append(starts[orders[0]], 0)
        row = int(is_unclear.argmax())
        if rising is not None and orders and self._agree([starts[order] for order in orders], rising):
            likeliest = min(orders, key=lambda order: np.ptp(starts[order][used]))
            warn(
                self.reader,
                f"the dates do not show their order, and are read as {likeliest}, which puts them closest. "
                f"Only the column time depends on it. {self.remedy}",
            )
            return np.append(starts[likeliest], 0)
        problem = ambiguous(self.written(row), "the time", ", and the file's other dates do not settle it")
        raise InputError(f"{self._where(row)}: {problem}. {self.remedy}")

    def _agree(self, readings: list[Array], rising: Array) -> bool:
        """Whether each reading of the dates puts a long pause wherever the date changes."""
        day, seconds = (values[rising & (self.moments.day >= 0)] for values in (self.moments.day, self.moments.seconds))
        return all((np.diff(starts[day] + seconds)[np.diff(day) != 0] > _NIGHT).all() for starts in readings)

    def _where(self, row: int) -> str:
        return f"{self.reader.file.name}, {self.reader.unit} {self.lines[row]}"


def _with_days(clocks: Array) -> Array:
    """Clocks with no date follow the file, forward or back, and pass midnight where they must."""
    steps = (np.diff(clocks) + DAY / 2) % DAY - DAY / 2
    direction = -1 if (steps < 0).sum() > (steps > 0).sum() else 1
    return np.cumsum(np.append(clocks[0], direction * (direction * steps % DAY)))
