"""Who is who in a table, where one person has two spellings or one id has two people."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from turnloom._core.counts import changed
from turnloom.builders._shared.reader import Reader
from turnloom.builders.messages.grouping import MessageRow


def join_spellings(rows: Sequence[MessageRow], reader: Reader) -> None:
    """Names that differ only in case, width or spacing get the spelling that comes first."""
    first: dict[str, str] = {}
    usual: dict[str | None, str | None] = {None: None}
    for name in [row.message.speaker for row in rows] + [row.message.addressee for row in rows]:
        if name is not None and name not in usual:
            usual[name] = first.setdefault(" ".join(unicodedata.normalize("NFKC", name).casefold().split()), name)
    for message, _, _ in rows:
        if usual[message.speaker] != message.speaker:
            reader.count(changed("speakers' names respelled"))
        message.speaker, message.addressee = usual[message.speaker], usual[message.addressee]


def part_shared_ids(chat: Sequence[MessageRow]) -> bool:
    """Make a speaker of each name of an id, unless that looks like one person who changed their name."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for message, _, name in chat:
        if message.speaker and name and name.strip():
            names[message.speaker].append(name.strip().casefold())
    shared = set()
    for speaker, used in names.items():
        spells = [name for name, _ in itertools.groupby(used)]
        if len(spells) > len(set(spells)) or (len(spells) > 1 and len(names) == 1):
            shared.add(speaker)
    for message, _, name in chat:
        if message.speaker in shared and name:
            message.speaker = f"{message.speaker}/{name.strip().casefold()}"
    return bool(shared)
