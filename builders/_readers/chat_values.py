"""Ids, authors, texts and scores as exports spell them."""

import contextlib
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any
from uuid import UUID

from turnloom._core.roles import json_text
from turnloom.builders._readers.values import as_float, as_text, shown
from turnloom.errors import RecordError

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_GROUPED = re.compile(r"[1-9]\d{0,2}([, ]\d{3})+")
_EXPONENT = re.compile(r"(\d)(?:[.,](\d+))?[eE]\+(\d{1,3})")
_EXACT_FLOATS = 1 << 53
_NO_MESSAGE = {"null", "none", "nan", "na", "n/a", "#n/a", "<na>", "\\n", "-", "-1"}
_NOBODY = {"[deleted]", "[removed]", "null", "NULL", "NaN", "N/A", "\\N"}


def is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def optional_id(value: Any, what: str) -> str | None:
    """1, "1", " 1" and 1.0 are all "1"."""
    if type(value) is int:
        return str(value)
    if type(value) is str and value.isascii() and (value.isalnum() or value.isidentifier()):  # as nearly all are
        return value
    if is_absent(value):
        return None
    if not isinstance(value, str | float | Decimal | UUID):
        raise RecordError("wrong type", f"{what} must be text or a number, not {shown(value)}")
    text = str(value).strip()
    if not text.isascii():
        plain = unicodedata.normalize("NFKC", text)  # full-width digits, and no-break spaces between thousands
        text = plain if plain.isdigit() or _GROUPED.fullmatch(plain) else unicodedata.normalize("NFC", text)
    if text.isdigit():
        return text
    if _GROUPED.fullmatch(text):
        return re.sub("[, ]", "", text)
    power = _EXPONENT.fullmatch(text)
    if power and len(power[2] or "") == int(power[3]):
        return power[1] + (power[2] or "")
    if power or (isinstance(value, float) and abs(value) >= _EXACT_FLOATS):
        raise RecordError("rounded id", f"{what} {shown(value)} has lost digits as a float; save the column as text")
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text or None


def as_id(value: Any, what: str) -> str:
    found = optional_id(value, what)
    if found is None:
        raise RecordError("missing field", f"{what} is empty")
    return found


def as_parents(value: Any, what: str) -> tuple[str, ...]:
    """From nothing, one id or a list of them."""
    ids = [optional_id(item, what) for item in (value if isinstance(value, list) else [value])]
    return tuple(found for found in ids if found is not None and found.lower() not in _NO_MESSAGE)


def as_speaker(value: Any, what: str) -> str | None:
    speaker = optional_id(value, what)
    return None if speaker in _NOBODY else speaker


def unescaped(text: str) -> str:
    """Slack and Twitter escape only these three characters."""
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def as_said(value: Any, what: str) -> str:
    """Unlike `as_text`, this takes null, and leaves half surrogate pairs to be replaced and counted."""
    if isinstance(value, str):
        return value
    return "" if is_absent(value) else as_text(value, what)


def as_score(value: Any) -> float | None:
    """One that is no number, such as n/a, is none. Only `preference` needs one, and it counts the rows with none."""
    value = re.sub(r"(?<=\d),(?=\d\d?\s*$)", ".", value) if isinstance(value, str) else value  # a decimal comma
    with contextlib.suppress(RecordError):
        return None if value is None else as_float(value, "the score")
    return None


def reactions_in(value: Any) -> float | None:
    """How many a list of reactions stands for. Each has a count, or is one person's."""
    if not isinstance(value, list):
        return None
    return sum(as_score(own.get("count", 1)) or 0 for own in value if isinstance(own, dict))


def as_kept(value: Any) -> str | None:
    """A value of the file's own column as text, so that every format of a table gives the same."""
    if is_absent(value):
        return None
    return json_text(value) if isinstance(value, list | dict | bool) else str(value)
