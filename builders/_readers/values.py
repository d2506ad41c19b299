"""Values as people spell them: `1.0`, `"1"` and `TRUE` are all 1, and `Ctx Spk` is `ctx_spk`."""

import functools
import math
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from turnloom.errors import RecordError

_REQUIRED: Any = object()
_INT32 = 1 << 31
_FLAGS = {"0": 0, "1": 1}
_TRUTH = {"true": 1, "false": 0}


@functools.lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def shown(value: Any) -> str:
    """Short, and with control characters escaped, so that a message cannot drive the terminal."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python will not print thousands of digits
        return "a huge number"


def listed(names: Iterable[str], most: int = 20) -> str:
    """Keys or columns, for a message."""
    found = [shown(name) for name in names if name.strip()]
    return ", ".join(found[:most]) + (f" and {len(found) - most:,} more" if len(found) > most else "")


def field(record: Any, *names: str, default: Any = _REQUIRED) -> Any:
    """The value under the first of the names that a JSON object has, whatever its case and spacing."""
    if not isinstance(record, dict):
        raise RecordError("wrong type", f"expected an object with {names[0]}, found {shown(record)}")
    for name in names:
        if name in record:
            return record[name]
    wanted = [plain_name(name) for name in names]
    for key, value in record.items():
        if plain_name(key) in wanted:
            return value
    if default is _REQUIRED:
        raise RecordError("missing field", f"{names[0]} is missing")
    return default


def as_list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise RecordError("wrong type", f"{what} must be a list, not {shown(value)}")
    return value


def as_object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise RecordError("wrong type", f"{what} must be an object, not {shown(value)}")
    return value


def as_objects(value: Any, what: str) -> list[Any]:
    """A list of objects, which older datasets on the Hub hold as an object of lists."""
    if not (isinstance(value, dict) and all(isinstance(own, list) for own in value.values())):
        return as_list(value, what)
    return [dict(zip(value, row, strict=True)) for row in side_by_side(what, *value.values())]


def side_by_side(what: str, *lists: Any) -> list[tuple[Any, ...]]:
    if len({len(as_list(own, what)) for own in lists}) > 1:
        raise RecordError("unequal lists", f"the lists of {what} differ in their lengths")
    return list(zip(*lists, strict=True))


def as_text(value: Any, what: str) -> str:
    if type(value) in (int, float):  # a message such as 42, saved by a tool that guesses types
        return str(value)
    if not isinstance(value, str):
        raise RecordError("wrong type", f"{what} must be text, not {shown(value)}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise RecordError("broken character", f"{what} has half of a Unicode surrogate pair") from None
    return value


def as_texts(value: Any, what: str) -> list[str]:
    items = as_list(value, what)
    try:
        "".join(items).encode()  # checks them all at once
    except (TypeError, UnicodeEncodeError):
        return [as_text(item, what) for item in items]
    return items


def as_float(value: Any, what: str) -> float:
    try:
        spelling = _typed(value) if isinstance(value, str) else value
        number = float(_TRUTH.get(spelling, spelling))
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise RecordError("not a number", f"{what} must be a number, not {shown(value)}")
    return number


def as_int(value: Any, what: str) -> int:
    """Read a whole number below 2**31, also from `" 7"` or `7.0`, or raise `RecordError`.

    Args:
        value: A table's cell, or a value from JSON.
        what: Its name, for the message.

    Example:
        as_int(row["speaker"], "speaker")
    """
    if type(value) is int and -_INT32 <= value < _INT32:
        return value
    number = as_float(value, what)
    if not number.is_integer() or abs(number) >= _INT32:
        raise RecordError("not a number", f"{what} must be a whole number below 2**31, not {shown(value)}")
    return int(number)


def as_ints(value: Any, what: str) -> list[int]:
    items = as_list(value, what)
    for item in items:
        if type(item) is not int or abs(item) >= _INT32:
            return [as_int(item, what) for item in items]
    return items


def as_label(value: Any, known: Mapping[str, int], what: str = "label") -> int:
    """`known` maps lower-case spellings to labels."""
    if type(value) is str and value in known:
        return known[value]
    spelling = re.sub(r"[ -]", "_", _typed(value)) if isinstance(value, str) else ""
    if spelling not in known:
        try:
            spelling = str(as_int(value.replace(",", ".") if isinstance(value, str) else value, what))
        except RecordError:
            spelling = ""
    if spelling not in known:
        raise RecordError("unknown label", f"{what} {shown(value)} is not one of {', '.join(known)}")
    return known[spelling]


def as_flag(value: Any, what: str = "label") -> int:
    """Read 0 or 1, also from `"1.0"` or `"TRUE"`, or raise `RecordError`. The arguments are those of `as_int`."""
    if isinstance(value, int) and value in (0, 1):
        return int(value)
    return as_label(value, _FLAGS, what)


def _typed(text: str) -> str:
    """Chinese and Japanese keyboards type full-width digits, points and letters."""
    return unicodedata.normalize("NFKC", text).strip().lower()
