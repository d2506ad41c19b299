"""Who is who in a table, where one person has two spellings or one id has two people."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import codes_of, flags, joined, mapped, pair_codes, text_lengths, with_columns
from turnloom._core.counts import Counts, changed
from turnloom._core.ragged import numbers


def join_spellings(cells: pa.Table, counts: Counts) -> pa.Table:
    """Names that differ only in case, width or spacing get the spelling that comes first."""
    first: dict[str, str] = {}

    def usual(name: str | None) -> str | None:
        return name and first.setdefault(" ".join(unicodedata.normalize("NFKC", name).casefold().split()), name)

    speakers, addressees = mapped(cells["speaker"], usual), mapped(cells["addressee"], usual)
    counts.add(changed("speakers' names respelled"), flags(pc.not_equal(speakers, cells["speaker"])).sum())
    return with_columns(cells, speaker=speakers, addressee=addressees)


def part_shared_ids(cells: pa.Table) -> pa.Table | None:
    """Make a speaker of each name of an id, unless that looks like one person who changed their name.

    None if there is no such id.
    """
    names, chats = mapped(cells["name"], lambda name: name and name.strip().casefold()), numbers(cells["chat"])
    people = pair_codes(chats, codes_of(cells["speaker"])[0])
    rows = np.flatnonzero((text_lengths(names) > 0) & numbers(cells["speaker"].is_valid()))
    rows = rows[np.argsort(people[rows], kind="stable")]
    named = pair_codes(people, codes_of(names)[0])[rows]
    spells = np.bincount(people[rows[np.diff(named, prepend=-1) != 0]], minlength=len(cells))
    distinct = np.bincount(people[rows[np.unique(named, return_index=True)[1]]], minlength=len(cells))
    in_chat = np.bincount(chats[rows[np.diff(people[rows], prepend=-1) != 0]], minlength=len(cells))
    is_shared = (spells > distinct)[people] | ((spells > 1)[people] & (in_chat[chats] == 1))
    if not is_shared.any():
        return None
    is_named = is_shared & (text_lengths(cells["name"]) > 0)
    return with_columns(cells, speaker=pc.if_else(is_named, joined(cells["speaker"], "/", names), cells["speaker"]))
