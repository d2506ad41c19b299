"""Replacing phone numbers, card numbers, IP addresses and secrets. The cleaner sees to e-mail addresses and URLs."""

import functools
import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from turnloom._core.counts import changed
from turnloom.errors import SettingsError

_Bounds = tuple[int, int]

_CARD = re.compile(
    r"(?<![\w.-])[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}(?:\1\d{3}\b)?|([ -])\d{6}\2\d{4,5})(?!\w)"
)
_IP = re.compile(
    r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)|(?<![\w:])(?:[\da-fA-F]{0,4}:){2,7}[\da-fA-F]{1,4}(?![\w:])"
)
_DIGITS = re.compile(r"(?:\d\D{0,3}){7}")
# detect-secrets reads source code line by line. These are what people paste into chats besides.
_OTHER_SECRETS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)",
    r"\b(?:sk-|hf_|github_pat_|AIza|[rs]k_test_)[\w-]{20,}",
    r"(?i)(?:password|passwd|secret|api[_ -]?key|token)[\"']?\s?[:=]\s?[\"']?(?P<value>(?=\S*\d)[^\s\"']{6,})",
    r"\bBearer (?P<value>[\w.~+/-]{20,}=*)",
)
_TOKEN_REST = re.compile(r"[\w-]*")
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
    return {"secret": _secrets, "card": _cards, "ip": _ips}[kind]


def _phones(text: str, regions: Sequence[str]) -> Iterator[_Bounds]:
    import phonenumbers

    for region in map(str.upper, regions or ["US"]) if _DIGITS.search(text) else ():
        for found in phonenumbers.PhoneNumberMatcher(text, region, phonenumbers.Leniency.POSSIBLE):
            # A number that only has the right length must also be written as a phone number is.
            is_written_so = re.match(r"[+(]|\d{3}[ .-]\d{3}[ .-]\d{4}$", found.raw_string)
            if is_written_so or phonenumbers.is_valid_number(found.number):
                yield found.start, found.end


def _cards(text: str) -> Iterator[_Bounds]:
    from stdnum import luhn

    for found in _CARD.finditer(text):
        for end in (found.end(), found.start() + 19):  # the last three digits may be the security code
            if end <= found.end() and luhn.is_valid(re.sub(r"\D", "", text[found.start() : end])):
                yield found.span()


def _ips(text: str) -> Iterator[_Bounds]:
    for found in _IP.finditer(text):
        try:
            ipaddress.ip_address(found[0])
        except ValueError:
            continue
        if any(map(str.isdigit, found[0])):  # unlike C++'s face::add
            yield found.span()


def _secrets(text: str) -> Iterator[_Bounds]:
    for pattern in _secret_patterns():
        for found in pattern.finditer(text):
            start, end = found.span("value" if "value" in pattern.groupindex else 0)
            if text[start] in ' \t\n=:"' and not text.startswith("://", start):  # some match the character before
                start += 1
            rest = _TOKEN_REST.match(text, end) if text[end - 1].isalnum() or text[end - 1] == "." else None
            yield start, rest.end() if rest else end


@functools.cache
def _secret_patterns() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins = [plugin for name, plugin in get_mapping_from_secret_type_to_class().items() if "IP" not in name]
    theirs = [pattern for plugin in plugins for pattern in getattr(plugin(), "denylist", ())]
    return [*map(re.compile, _OTHER_SECRETS), *theirs]
