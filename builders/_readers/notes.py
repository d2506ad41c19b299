"""What the user should hear about a file: how it was understood, and what is in doubt.

Notes are kept with the cached rows, so that a second run is no quieter than the first.
"""

import logging
from collections.abc import Iterable

from turnloom._cache.reports import Note
from turnloom.builders._readers.reader import Reader, tally_of
from turnloom.builders._readers.values import listed

_log = logging.getLogger("turnloom")
_MOST_SHOWN = 10
_MOST_KEYS = 1_000


def inform(reader: Reader, text: str) -> None:
    tally_of(reader).notes.append(Note(logging.INFO, reader.file.name, text))


def warn(reader: Reader, text: str) -> None:
    tally_of(reader).notes.append(Note(logging.WARNING, reader.file.name, text))


def pass_over(reader: Reader, keys: Iterable[str]) -> None:
    """Keys that the corpus does not read. They are named once, when the file has been read."""
    unread = tally_of(reader).unread_keys
    if len(unread) < _MOST_KEYS:
        unread |= dict.fromkeys(keys)


def name_unread_keys(reader: Reader) -> None:
    if keys := listed(tally_of(reader).unread_keys):
        inform(reader, f"keys that are not read: {keys}.")


def log_notes(notes: Iterable[Note]) -> None:
    """A text that several files share is given once."""
    files: dict[tuple[int, str], list[str]] = {}
    for note in dict.fromkeys(notes):
        files.setdefault((note.level, note.text), []).append(note.file)
    for level in (logging.INFO, logging.WARNING):
        found = [(text, names) for (own_level, text), names in files.items() if own_level == level]
        for text, (first, *others) in found[:_MOST_SHOWN]:
            _log.log(level, "%s%s: %s", first, f" and {len(others):,} more" if others else "", text)
        if len(found) > _MOST_SHOWN:
            _log.log(level, "There are %s more such messages, about other files.", f"{len(found) - _MOST_SHOWN:,}")
