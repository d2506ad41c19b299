"""Taking names out of one text, and noting whom it addresses."""

import re
from collections import Counter

from turnloom._core.counts import changed
from turnloom.processing.messages.names import LETTER, People
from turnloom.processing.messages.redact import ADDRESS

_PERSON = "@user"

_MARKUP = r"<@[!&]?(?P<speaker>[\w-]+)(?:\|[^<>]*)?>"
_HANDLE = rf"(?!\d){LETTER}+(?:[.-]{LETTER}+)*(?:#\d{{4}})?"
_ACCOUNT_NUMBER = r"\d{6,}(?![.,]?\w)"  # a shorter number is a time or a price
_SPECIAL = re.compile(
    rf"""{_MARKUP}
    | {ADDRESS.pattern}
    | (?P<reddit>(?<![\w/])/?u/(?=[\w-]{{3}}))
    | (?P<at>(?<!{LETTER})(?<![@/])@)
    | (?P<code>`+)""",
    re.VERBOSE,
)
_MAY_BE_SPECIAL = re.compile(r"[@/]|[wW]\.")
_LEADING_MARKUP = re.compile(_MARKUP)
_UNKNOWN = {"at": re.compile(f"{_HANDLE}|{_ACCOUNT_NUMBER}"), "reddit": re.compile(r"[\w-]+")}
_DISCRIMINATOR = re.compile(r"(?:#\d{4})?")
_NOT_PEOPLE = {"all", "channel", "everyone", "here", "home", "midnight", "noon", "work"}
# What follows an address. Not the colon of 10:30, C:\ or http://, nor a smiley's.
_AFTER_ADDRESS = re.compile(
    r"[ \t]*(?:(?P<colon>:(?=\s|$)|：|(?<=\S{3}):(?=[^\W\d]{2}))|,(?!\d)|，|(?:;|-?>>?)(?=\s))\s*"
)


class Cleaner:
    def __init__(self, names: People, counts: Counter[str]) -> None:
        self._names, self._counts = names, counts

    def clean(self, text: str, answered: str | None) -> tuple[str, tuple[str, ...]]:
        """The text, and the speakers whom it addresses or mentions. `answered` wrote the message's parent.

        "kim: ask @lee" gives "ask @user", with kim and lee.
        """
        text, start = text.strip(), 0
        people: list[str] = []
        while address := self._address(text, start, answered):
            speaker, start = address
            people.append(speaker)
            self._counts[changed("leading names removed")] += 1
        if start and start == len(text):
            return _PERSON, tuple(people)
        return self._body(text[start:], people), tuple(people)

    def without_mentions(self, text: str) -> str:
        return self._body(text, [])

    def _address(self, text: str, start: int, answered: str | None) -> tuple[str, int] | None:
        """Whom `kim:`, `@kim,` or `<@U1>:` at this place means, and where the text goes on."""
        if markup := _LEADING_MARKUP.match(text, start):
            after = _AFTER_ADDRESS.match(text, markup.end())
            return (markup["speaker"], after.end()) if after else None
        marked = text.startswith("@", start)
        name = self._names.before_mark(text, start + marked)
        if name is None or not (after := _AFTER_ADDRESS.match(text, start + marked + len(name))):
            return None
        speaker = self._names.speakers[name]
        # "well, no" addresses nobody, even where someone is called well.
        is_address = marked or after["colon"] or name in self._names.certain or speaker == answered
        return (speaker, after.end()) if is_address else None

    def _body(self, text: str, people: list[str]) -> str:
        if not _MAY_BE_SPECIAL.search(text):
            return self._plain(text)
        parts, done, in_code = [], 0, False
        for found in _SPECIAL.finditer(text):
            if found.start() < done:
                continue
            in_code ^= found.lastgroup == "code"
            if replaced := self._special(found, people, in_code):
                parts += [self._plain(text[done : found.start()]), replaced[0]]
                done = replaced[1]
        return "".join([*parts, self._plain(text[done:])])

    def _special(self, found: re.Match[str], people: list[str], in_code: bool) -> tuple[str, int] | None:
        """What stands in the place of a mention, and where that ends. A URL or an e-mail address stays whole."""
        kind, text, end = found.lastgroup, found.string, found.end()
        if kind in ("url", "email"):
            return found[0], end
        if kind == "speaker":
            people.append(found["speaker"])
        elif kind in _UNKNOWN:
            name = self._names.at(text, end) or ""
            handle = _UNKNOWN[kind].match(text, end)
            if name and not (handle and len(handle[0].partition("#")[0]) > len(name)):
                people.append(self._names.speakers[name])
                end = _DISCRIMINATOR.match(text, end + len(name)).end()  # type: ignore[union-attr]
            elif handle and not in_code and handle[0].lower() not in _NOT_PEOPLE:  # in code, it is a decorator
                end = handle.end()
            else:
                return None
        else:
            return None
        self._counts[changed("mentions replaced")] += 1
        return _PERSON, end

    def _plain(self, text: str) -> str:
        parts, done = [], 0
        for start, name in self._names.within(text):
            if self._names.stands_alone(text, start, name):
                parts += [text[done:start], _PERSON]
                done = start + len(name)
                self._counts[changed("names replaced")] += 1
        return "".join([*parts, text[done:]]) if parts else text
