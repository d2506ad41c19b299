"""Taking the names of a chat's people out of its texts."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import SPACES, STRING, codes_of, matches, pair_codes, replaced, with_columns
from turnloom._core.counts import Counts
from turnloom._core.json_columns import with_changed_strings
from turnloom._core.ragged import nest, numbers, offsets_of, one_chunk, run_starts
from turnloom._core.tables import NOTICE
from turnloom.processing.messages.cleaner import Cleaner
from turnloom.processing.messages.file_names import without_members, without_people
from turnloom.processing.messages.link import Link, parents_by
from turnloom.processing.messages.names import People
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.table import is_kind

_BY_ID = re.compile(r"<@!?([^\s<>|]+)(?:\|[^<>]*)?>")
_MAY_MENTION = r"@|\bu/"


def clean(messages: pa.Table, roster: Roster, counts: Counts) -> pa.Table:
    """Also empties the notices, and adds `mentions`: the speakers whom each message names. It reads their links."""
    raw, is_notice = one_chunk(messages["text"]), is_kind(messages, NOTICE)
    is_suspect = roster.may_name(raw, roster.chats) | matches(raw, _MAY_MENTION)
    rows = np.flatnonzero(is_suspect)
    parents = parents_by(messages, Link.GIVEN)[rows]
    answered = messages["speaker"].take(pa.array(parents, mask=parents < 0)).to_pylist()
    texts, notices, cleaned = raw.take(rows).to_pylist(), is_notice[rows].tolist(), list[tuple[str, tuple[str, ...]]]()
    for start, end in itertools.pairwise([*run_starts(roster.chats[rows]).tolist(), len(rows)]):
        cleaner = Cleaner(roster.people(roster.chats[rows[start]], texts[start:end]), counts)
        cleaned += [("", ()) if notices[at] else cleaner.clean(texts[at], answered[at]) for at in range(start, end)]
    text = pc.utf8_trim(pc.if_else(is_notice, "", raw) if is_notice.any() else raw, SPACES)
    if cleaned:
        text = pc.replace_with_mask(text, is_suspect, pa.array([own for own, _ in cleaned], STRING))
    sizes = np.zeros(len(messages), np.int64)
    sizes[rows] = [len(people) for _, people in cleaned]
    mentions = pa.array([speaker for _, people in cleaned for speaker in people], STRING)
    return with_columns(messages, text=text, mentions=nest(mentions, offsets_of(sizes)))


def with_names(messages: pa.Table, roster: Roster, counts: Counts) -> pa.Table:
    """As `clean`, but the texts stay. Only a mention that an app wrote as an id becomes the person's name."""
    raw = pc.utf8_trim(pc.if_else(is_kind(messages, NOTICE), "", one_chunk(messages["text"])), SPACES)
    names = dict(zip(*(roster.names[name].to_pylist()[::-1] for name in ("speaker", "name")), strict=True))
    texts = replaced(raw, matches(raw, "<@"), lambda text: _BY_ID.sub(lambda id: f"@{names.get(id[1], id[1])}", text))
    return with_columns(clean(messages, roster, Counts()), text=texts)


def without_mentions(texts: pa.Array, counts: Counts) -> pa.Array:
    """For texts whose people are not known. `@kim`, `u/kim` and `<@U1>` still name somebody."""
    cleaner = Cleaner(People((), Counts()), counts)
    return with_changed_strings(
        texts, lambda flat: matches(flat, _MAY_MENTION), lambda text, _: cleaner.without_mentions(text)
    )


def clean_sources(messages: pa.Table, roster: Roster, is_private: bool) -> pa.Table:
    """Exporters name a private chat's file after its people. A source is a file, a comma and a place in the file."""
    parts = pc.split_pattern(one_chunk(messages["source"]).fill_null(""), ", ", max_splits=1, reverse=True)
    files = pc.list_element(parts, 0)
    pairs = pair_codes(roster.chats, codes_of(files)[0])
    firsts = np.unique(pairs, return_index=True)[1]
    given, chats = files.take(firsts), roster.chats[firsts]
    paths = replaced(given, matches(given, "mpdm-|Direct|WhatsApp|message_"), without_members)
    if is_private:
        may_name = roster.may_name(paths, chats) | roster.may_name(pc.replace_substring(paths, "_", " "), chats)
        owners = iter(chats[may_name])
        paths = replaced(paths, may_name, lambda path: without_people(path, roster.people(next(owners))))
    if paths.equals(given):
        return messages
    is_file = np.isin(np.arange(len(parts.values)), numbers(parts.offsets))
    values = pc.replace_with_mask(parts.values, is_file, paths.take(pairs))
    return with_columns(messages, source=pc.binary_join(nest(values, numbers(parts.offsets)), pa.scalar(", ", STRING)))
