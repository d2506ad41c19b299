"""The names of a chat's people, and where they stand in a text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from turnloom.processing.messages.common_words import COMMON_WORDS

# A letter, digit or underscore of a script that puts spaces between its words.
LETTER = r"[^\W\u0e00-\u1dff\u2e80-\U0010ffff]"

_WORD = re.compile(f"{LETTER}+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)  # the same on ASCII, and quicker
_MARK = re.compile("[:,：，;]|-?>")
_INSIDE_WORD = re.compile(f"(?<={LETTER}){LETTER}")
_DETERMINER = re.compile(r"\b(?:a|an|the|my|your|our|their|its) $", re.IGNORECASE)
_JOINED = re.compile(r"(?<=\w[-.'’])|(?<=#)|\w+(?:[-.]\w|['’]t\b)")  # apt-get, #ubuntu, notes.txt, don't
_GREETING = re.compile(r"(?:,|\b(?:hi|hey|hello|bye|thanks|thx|thank you|sorry|ok|okay)) $", re.IGNORECASE)
_CLAUSE_END = re.compile(r" *(?:$|[^\w ])")
_LONGEST_NAME = 80
_SHORTEST_NUMBER = 7  # a shorter one in a text is a quantity, and not the speaker with that id
_SEVERAL = ""  # in place of the speaker, for a name that several people have


def _lower(text: str) -> str:
    """With plain spaces for no-break ones. İ is the one letter whose lower case is longer, and would shift places."""
    return (
        text.lower() if text.isascii() else text.replace("İ", "I").replace("\xa0", " ").replace("\u202f", " ").lower()
    )


def _places(word: str, text: str) -> Iterator[int]:
    at = text.find(word)
    while at >= 0:
        yield at
        at = text.find(word, at + len(word))


class People:
    """Names are compared in lower case.

    A name such as `kim_42`, `KimLee` or `Kim Lee` is no word. One such as `kim` or `grub` may be, so it counts as a
    name in running text only if the chat does not use it as a word. Where `Kim` has a capital, `kim` is a word unless
    it is called out, as in "thanks kim".

    Args:
        names: Each name that someone goes by, with their `speaker`.
        turns: How often each speaker speaks.
        texts: At least those messages that hold a name.
    """

    def __init__(self, names: Iterable[tuple[str, str]], turns: Counter[str], texts: Iterable[str] = ()) -> None:
        self.speakers: dict[str, str] = {}
        self.certain: set[str] = set()  # names that are replaced wherever they stand
        self._first_names: set[str] = set()
        self._in_lower_case: set[str] = set()  # names that may be written with no capital
        # By a name's first word, where that word starts and the name's length: (1, 5) for [kim].
        self._shapes: dict[str, set[tuple[int, int]]] = {}
        for name, speaker in (*names, *((speaker, speaker) for speaker in turns)):
            self._add(name.strip(), speaker)
        full_names = [(name.split()[0], speaker) for name, speaker in self.speakers.items() if " " in name]
        for first, speaker in full_names:
            if first.isalpha() and (first not in self.speakers or first in self._first_names):
                self._first_names.add(first)
                self._assign(first, speaker)
        self._lengths = sorted({len(name) for name in self.speakers}, reverse=True)
        self._longest = max(self._lengths, default=0)
        self._weigh_plain_names(texts, turns)

    def at(self, text: str, start: int) -> str | None:
        """The longest name that starts here and does not end inside a word."""
        for length in self._lengths:
            name = _lower(text[start : start + length])
            if name in self.speakers and len(name) == length and not _INSIDE_WORD.match(text, start + length):
                return name
        return None

    def before_mark(self, text: str, start: int) -> str | None:
        """The name that fills the space from here to a colon or comma."""
        for mark in _MARK.finditer(text, start, start + self._longest + 2):
            if (name := _lower(text[start : mark.start()].rstrip())) in self.speakers:
                return name
        return None

    def within(self, text: str) -> Iterator[tuple[int, str]]:
        """Each name and its start."""
        lower = _lower(text)
        words = self._shapes.keys() & (_ASCII_WORD if lower.isascii() else _WORD).findall(lower)
        if not words:
            return
        found = [
            (at - offset, -length)  # of two names with one start, the longer sorts first
            for word in words
            for at in _places(word, lower)
            for offset, length in self._shapes[word]
            if at >= offset and lower[at - offset : at - offset + length] in self.speakers
        ]
        end = 0
        for start, minus_length in sorted(found):
            stop = start - minus_length
            if start >= end and not (_INSIDE_WORD.match(lower, start) or _INSIDE_WORD.match(lower, stop)):
                end = stop
                yield start, lower[start:stop]

    def stands_alone(self, text: str, start: int, name: str) -> bool:
        """Whether the name that `within` found here surely means the person."""
        if name not in self.certain or (name.isalpha() and _JOINED.match(text, start)):
            return False
        end = start + len(name)
        if name in self._in_lower_case or not text[start + (" " in name) : end].islower():
            return True
        return bool(_GREETING.search(text, max(start - 11, 0), start) and _CLAUSE_END.match(text, end))

    def _add(self, name: str, speaker: str) -> None:
        lower = _lower(name)
        is_number = not any(map(str.isalpha, name))
        if len(name) > _LONGEST_NAME or (is_number and not (name.isdigit() and len(name) >= _SHORTEST_NUMBER)):
            return
        self._assign(lower, speaker)
        if word := _WORD.search(lower):
            self._shapes.setdefault(word[0], set()).add((word.start(), len(lower)))
        words = lower.split()
        has_inner_capital = name[1:] != lower[1:] and not name.isupper()
        if len(words) > 1 and all(map(str.isalpha, words)):
            is_phrase = COMMON_WORDS.issuperset(words) and not has_inner_capital
            may_be_words = not COMMON_WORDS.isdisjoint(word for word in words if len(word) > 1)
        else:
            is_phrase, may_be_words = lower in COMMON_WORDS, name.isalpha() and not has_inner_capital
        if len(name) > 2 and not is_phrase and (has_inner_capital or not name.isalpha()):
            self.certain.add(lower)
        if name == lower or not may_be_words:
            self._in_lower_case.add(lower)

    def _assign(self, name: str, speaker: str) -> None:
        self.speakers[name] = speaker if self.speakers.get(name, speaker) == speaker else _SEVERAL

    def _weigh_plain_names(self, texts: Iterable[str], turns: Counter[str]) -> None:
        """A name is a word if it follows "the" or "my", or is said over twice as often as its owner speaks."""
        plain = {name for name in self.speakers if len(name) > 2 and name.isalpha()}
        plain = plain - self.certain - COMMON_WORDS - self._first_names
        uses: Counter[str] = Counter()
        for text in texts if plain else ():
            for start, name in self.within(text):
                if name in plain and start and text[start - 1] not in "@/":
                    uses[name] += 1
                    if _DETERMINER.search(text, max(start - 8, 0), start):
                        plain.remove(name)
        for name in plain:
            speaker = self.speakers[name]
            if speaker == _SEVERAL or 0 < turns[speaker] >= uses[name] / 2:
                self.certain.add(name)
