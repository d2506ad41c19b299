"""The lines of an IRC log, as the common clients and bouncers write them."""

import re

_DATE = r"(?:(?P<date>\d{4}-\d\d-\d\d)[ T]|[A-Z][a-z]{2} [ \d]\d )?"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)[\d.]*)?(?:Z|[+-]\d\d:?\d\d)?"
_NICK = r"[~&@%+ ]?(?P<nick>[^\s<>*=-][^\s<>]*)"

TIMED = re.compile(rf"(?:[#&]?[\w.-]+ (?=\d{{4}}-))?\[?{_DATE}\[?{_CLOCK}\]?(?P<rest>(?:[ \t\xa0].*)?)", re.DOTALL)
# What follows the time where somebody speaks or acts. The second is WeeChat's.
_SAID = [
    re.compile(rf"\s*<{_NICK}>[ \t\xa0]?(?P<text>.*)", re.DOTALL),
    re.compile(rf"\t{_NICK}\t(?P<text>.*)", re.DOTALL),
]
_ACTION = re.compile(rf"\s*\*\s+{_NICK} (?P<text>.*)", re.DOTALL)
# Some clients write these as they do an action.
_EVENT = re.compile(r"(?:\(\S+\) )?(?:has (?:joined|left|quit|kicked|changed)|is now known as|sets mode|gives channel)")


def speech_in(rest: str) -> tuple[str, str] | None:
    """The nick and the text, or None for an event."""
    if said := next(filter(None, (pattern.fullmatch(rest) for pattern in _SAID)), None):
        return said["nick"], said["text"]
    action = _ACTION.fullmatch(rest)
    return (action["nick"], action["text"]) if action and not _EVENT.match(action["text"]) else None


def is_log(head: str) -> bool:
    """Whether most lines at the start of a file have a time, and a nick follows one."""
    lines = [line for line in head.split("\n" if "\n" in head else "\r") if line.strip()]
    if lines and lines[0].count("\t") > 1 and not TIMED.fullmatch(lines[0]):
        return False  # a table's header, above rows that may look like WeeChat's
    timed = [found["rest"] for line in lines if (found := TIMED.fullmatch(line))]
    events = sum(line.startswith(("===", "---", "***")) for line in lines)
    return 2 * (len(timed) + events) > len(lines) and any(pattern.match(rest) for rest in timed for pattern in _SAID)
