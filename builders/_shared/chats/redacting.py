"""Replacing phone numbers, card numbers, IP addresses and secrets. The cleaner sees to e-mail addresses and URLs."""

import functools
import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from stdnum import luhn

from turnloom._core.counts import changed
from turnloom.builders._shared.chats.secrets import secrets_in
from turnloom.errors import SettingsError

_Bounds = tuple[int, int]

_CARD = re.compile(
    r"(?<![\w./-])[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}(?:\1\d{3}\b)?|([ -])\d{6}\2\d{4,5})(?!\w)"
)
# One in ten of all numbers passes the Luhn check, so a card's must also have the first digits and length of a network.
_ISSUED = re.compile(r"4\d{12}|(?:2[2-7]|35|[4-6]\d)\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:4\d|6[2-7])\d{17}")
_IP = re.compile(
    r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)|(?<![\w:])(?:[\da-fA-F]{0,4}:){2,7}[\da-fA-F]{1,4}(?![\w:])"
)
_DIGITS = re.compile(r"(?:\d\D{0,3}){7}")
_NAMES = {"secret": "secrets", "card": "card numbers", "ip": "IP addresses", "phone": "phone numbers"}


def check_regions(regions: Sequence[str]) -> None:
    from phonenumbers import SUPPORTED_REGIONS

    for region in regions:
        if region.upper() not in SUPPORTED_REGIONS:
            raise SettingsError(f"--phone-regions takes countries' codes such as US,GB,DE, not {region.upper()!r}.")


def redacted(text: str, kinds: Collection[str], regions: Sequence[str], counts: Counter[str]) -> str:
    """Each find becomes its kind in brackets. Phone numbers go last, since the others can pass for one."""
    for kind, name in _NAMES.items():
        if kind not in kinds:
            continue
        parts, done = [], 0
        for start, end in sorted(finder(kind, regions)(text), key=lambda span: (span[0], -span[1])):
            if start >= done:
                parts += [text[done:start], f"[{kind}]"]
                counts[changed(f"{name} replaced")] += 1
            done = max(done, end)
        text = "".join([*parts, text[done:]])
    return text


def finder(kind: str, regions: Sequence[str]) -> Callable[[str], Iterator[_Bounds]]:
    if kind == "phone":
        return functools.partial(_phones, regions=regions)
    return {"secret": secrets_in, "card": _cards, "ip": _ips}[kind]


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
