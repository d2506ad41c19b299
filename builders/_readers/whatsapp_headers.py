"""The date and clock with which WhatsApp starts each message, as phones write them in any locale."""

import re
from typing import NamedTuple

# Direction marks, which are invisible.
MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"

_PLAIN = {ord(mark): None for mark in MARKS} | dict.fromkeys(map(ord, "\xa0\u2009\u202f"), " ")
_DATE = r"\d{1,4}[./-] ?\d{1,2}[./-] ?\d{1,4}|[^\W\d]{3,9}\.? \d\d?,? \d{4}|\d\d? [^\W\d]{3,9}\.?,? \d{4}"
_CLOCK = r"(?P<hour>\d\d?)(?:[:.]| h )(?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
_WORDS = r"[^\d\[\]:–\n-]{0,20}?"  # ", ", " at ", " PM" or " 下午"
_TIME = rf"(?P<date>{_DATE})(?P<before>{_WORDS})(?<!\d){_CLOCK}(?P<after>{_WORDS})"
_STYLES = {
    "iphone": re.compile(rf"\[(?P<time>{_TIME})\] ?"),
    "android": re.compile(rf"(?P<time>{_TIME}) [-–](?: |$)"),
    "old iphone": re.compile(rf"(?P<time>{_TIME}): (?=[^:]+: )"),
    "web": re.compile(rf"\[(?P<time>(?P<before>{_WORDS}){_CLOCK}(?P<after>{_WORDS}), (?P<date>{_DATE}))\] ?"),
}
# Without points and spaces.
_AFTERNOON = re.compile(r"pm\b|nachm|abends|afternoon|evening|tarde|noite|ös|μμ|م|下午|晚上|傍晚|午後|오후")
_MORNING = re.compile(r"am\b|vorm|morgens|morning|manhã|madrugada|öö|πμ|ص|上午|早上|凌晨|清晨|午前|오전")
_LONGEST = 80
TITLE_LINES = 20


class Header(NamedTuple):
    style: str
    parts: re.Match[str]  # time, and its parts: date, hour, minute, second, and the words before and after the clock
    rest: str
    visible: list[int]  # for each character that `parts` was matched against, its place in the line

    def span(self, part: str) -> tuple[int, int]:
        """In the line, marks included."""
        start, end = self.parts.span(part)
        return (self.visible[start], self.visible[end - 1] + 1) if start >= 0 else (0, 0)

    @property
    def half(self) -> int:
        """0 before noon, 1 after it, or -1. A word that is not known here costs only the length of a pause."""
        words = re.sub(r"[\s.]", "", f"{self.parts['before']},{self.parts['after']}".lower())
        return 1 if _AFTERNOON.search(words) else 0 if _MORNING.search(words) else -1

    @property
    def shape(self) -> str:
        """The same for all headers of one export, such as "android 0/0/0000, "."""
        date = re.sub(r"(?<!\d)\d\d?(?!\d)", "0", re.sub(r"\d{4}", "0000", self.parts["date"]))
        return f"{self.style} " + re.sub(r"[^\W\d]+\.?", "w", date + self.parts["before"])


def header_of(line: str) -> Header | None:
    start = line[:_LONGEST].translate(_PLAIN)
    for style, pattern in _STYLES.items():
        if parts := pattern.match(start):
            visible = [at for at, character in enumerate(line[:_LONGEST]) if character not in MARKS]
            return Header(style, parts, line[visible[parts.end() - 1] + 1 :], visible)
    return None


def starts_with_header(head: str) -> bool:
    """Whether the start of a file is a chat's, with a message near the top."""
    headers = [header_of(line) for line in head.splitlines()[:TITLE_LINES]]
    return any(header and ": " in header.rest for header in headers) and not head.lstrip().startswith("{")


def plain(written: str) -> str:
    """A part of a header, with no marks and with ordinary spaces."""
    return written.translate(_PLAIN)
