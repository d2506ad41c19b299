"""Taking names out of a text, and noting whom it addresses."""

import re
from collections import Counter
from collections.abc import Collection

from turnloom._core.counts import changed
from turnloom.builders._shared.chats.names import LETTER, People

_PERSON = "@user"

_MARKUP = r"<@[!&]?(?P<speaker>[\w-]+)(?:\|[^<>]*)?>"
_HANDLE = rf"(?!\d){LETTER}+(?:[.-]{LETTER}+)*(?:#\d{{4}})?"
_ACCOUNT_NUMBER = r"\d{6,}(?![.,]?\w)"  # a shorter number is a time or a price
_SPECIAL = re.compile(
    rf"""{_MARKUP}
    | (?P<url>\b(?i:(?:https?|ftp)://|www\.)[^\s<>"`]*[^\s<>"`.,;:!?)\]'])
    | (?P<email>(?<![\w.+%-])[\w.+%-]{{1,64}}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{{2,}})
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
_SURROGATE = re.compile("[\ud800-\udfff]")


def has_email(text: str) -> bool:
    return any(found["email"] for found in _SPECIAL.finditer(text))


class Cleaner:
    """`hidden` may hold "url" and "email"."""

    def __init__(self, names: People, hidden: Collection[str], counts: Counter[str]) -> None:
        self._names, self._hidden, self._counts = names, hidden, counts

    def clean(self, text: str, answered: str | None) -> tuple[str, tuple[str, ...]]:
        """The text, and the speakers whom it addresses or mentions. `answered` wrote the message's parent.

        "kim: ask @lee" gives "ask @user", with kim and lee.
        """
        if not text.isascii():
            text, broken = _SURROGATE.subn("\ufffd", text)
            if broken:
                self._counts[changed("broken characters replaced")] += broken
        text, start = text.strip(), 0
        people: list[str] = []
        while address := self._address(text, start, answered):
            speaker, start = address
            people.append(speaker)
            self._counts[changed("leading names removed")] += 1
        if start and start == len(text):
            return _PERSON, tuple(people)
        return self._body(text[start:], people), tuple(people)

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
        """What stands in the place of a mention, URL or e-mail address, and where that ends."""
        kind, text, end = found.lastgroup, found.string, found.end()
        if kind in ("url", "email"):
            if kind in self._hidden:
                self._counts[changed(f"{'URLs' if kind == 'url' else 'e-mail addresses'} replaced")] += 1
            return f"[{kind}]" if kind in self._hidden else found[0], end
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
