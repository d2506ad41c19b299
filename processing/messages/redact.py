"""Replacing private text by the name of its kind in brackets, such as [email]."""

import functools
import ipaddress
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from stdnum import luhn

from turnloom._core.arrow import matches
from turnloom._core.counts import Counts, changed
from turnloom._core.json_columns import with_changed_strings
from turnloom._core.ragged import Array
from turnloom.errors import SettingsError
from turnloom.processing.messages import secrets

_Bounds = tuple[int, int]

ADDRESS = re.compile(
    r"""(?P<url>\b(?i:(?:https?|ftp)://|www\.)[^\s<>"`]*[^\s<>"`.,;:!?)\]'])"""
    r"|(?P<email>(?<![\w.+%-])[\w.+%-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,})"
)
_CARD = re.compile(
    r"(?<![\w./-])[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}(?:\1\d{3}\b)?|([ -])\d{6}\2\d{4,5})(?!\w)"
)
# One in ten of all numbers passes the Luhn check, so a card's must also have the first digits and length of a network.
_ISSUED = re.compile(r"4\d{12}|(?:2[2-7]|35|[4-6]\d)\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:4\d|6[2-7])\d{17}")
_IP = re.compile(
    r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)|(?<![\w:])(?:[\da-fA-F]{0,4}:){2,7}[\da-fA-F]{1,4}(?![\w:])"
)
_DIGITS = re.compile(r"(?:\d\D{0,3}){7}")


class _Kind(NamedTuple):
    plural: str
    sign: str  # what a text must have to be worth a search in Python, which is far slower than Arrow's


# In the order in which they are replaced. Phone numbers go last, since the others can pass for one.
_KINDS = {
    "url": _Kind("URLs", r"://|[wW]\."),
    "email": _Kind("e-mail addresses", r"\S@\S"),
    "secret": _Kind("secrets", secrets.SIGN),
    "card": _Kind("card numbers", r"\d{4}[ -]?\d{4}"),
    "ip": _Kind("IP addresses", r"\d\.\d+\.\d|:[\da-fA-F]*:"),
    "phone": _Kind("phone numbers", r"(?:\pN\PN{0,3}){7}"),
}


def check_regions(regions: Sequence[str]) -> None:
    from phonenumbers import SUPPORTED_REGIONS

    for region in regions:
        if region.upper() not in SUPPORTED_REGIONS:
            raise SettingsError(f"--phone-regions takes countries' codes such as US,GB,DE, not {region.upper()!r}.")


def redact_texts(texts: pa.Array, kinds: Collection[str], regions: Sequence[str], counts: Counts) -> pa.Array:
    """`texts` may also be JSON. There, `{"password": "hunter22"}` shows its secret only together with the key."""

    def change(text: str, key: str) -> str:
        start = f'{key}: "'
        if key and "secret" in kinds and (len(start), len(start) + len(text)) in secrets.secrets_in(f'{start}{text}"'):
            counts[changed(f"{_KINDS['secret'].plural} replaced")] += 1
            return "[secret]"
        return redacted(text, kinds, regions, counts)

    return with_changed_strings(texts, lambda flat: may_hold(flat, kinds), change)


def may_hold(texts: pa.Array, kinds: Collection[str]) -> Array:
    """False for a text that surely holds none of these kinds."""
    signs = "|".join(f"(?:{_KINDS[kind].sign})" for kind in sorted(kinds))
    return matches(texts, signs) if kinds else np.zeros(len(texts), bool)


def redacted(text: str, kinds: Collection[str], regions: Sequence[str], counts: Counts) -> str:
    for kind, (plural, _) in _KINDS.items():
        if kind not in kinds:
            continue
        parts, done = [], 0
        for start, end in sorted(finder(kind, regions)(text), key=lambda span: (span[0], -span[1])):
            if start >= done:
                parts += [text[done:start], f"[{kind}]"]
                counts[changed(f"{plural} replaced")] += 1
            done = max(done, end)
        text = "".join([*parts, text[done:]])
    return text


def finder(kind: str, regions: Sequence[str]) -> Callable[[str], Iterator[_Bounds]]:
    if kind in ("url", "email"):
        return lambda text: (found.span() for found in ADDRESS.finditer(text) if found[kind])
    if kind == "phone":
        return functools.partial(_phones, regions=regions)
    return {"secret": secrets.secrets_in, "card": _cards, "ip": _ips}[kind]


def _phones(text: str, regions: Sequence[str]) -> Iterator[_Bounds]:
    import phonenumbers

    for region in map(str.upper, regions or ["US"]) if _DIGITS.search(text) else ():
        for found in phonenumbers.PhoneNumberMatcher(text, region, phonenumbers.Leniency.POSSIBLE):
            # A number that only has the right length must also be written as a phone number is.
            is_written_so = re.match(r"[+(]|\d{3}[ .-]\d{3}[ .-]\d{4}$", found.raw_string)
            if is_written_so or phonenumbers.is_valid_number(found.number):
                yield found.start, found.end


def _cards(text: str) -> Iterator[_Bounds]:
    for found in _CARD.finditer(text):
        for end in (found.end(), found.start() + 19):  # the last three digits may be the security code
            digits = re.sub(r"\D", "", text[found.start() : end])
            if end <= found.end() and _ISSUED.fullmatch(digits) and luhn.is_valid(digits):
                yield found.span()


def _ips(text: str) -> Iterator[_Bounds]:
    for found in _IP.finditer(text):
        try:
            ipaddress.ip_address(found[0])
        except ValueError:
            continue
        if any(map(str.isdigit, found[0])):  # unlike C++'s face::add
            yield found.span()
