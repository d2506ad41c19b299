"""The corpus, and a row from a record."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from turnloom._cache.reports import Tally
from turnloom._core.counts import changed
from turnloom._io.files import File
from turnloom._io.parts import Part
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.line_parts import LinesCorpus, Seam, json_seam
from turnloom.builders._readers.arrow_parts import plain_lines, with_origin
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_int, as_ints, as_list, as_text, as_texts, field, shown
from turnloom.builders.ubuntu_irc.plain import plain_columns
from turnloom.errors import RecordError

_LOOPS = changed("links from a turn to itself dropped")


class UbuntuIrcBuilder(LinesCorpus):
    """Multi-party Ubuntu chats with speakers, addressees and reply links."""

    corpus = "ubuntu-irc"
    download_hint = "Its files are on Google Drive, linked from the README of github.com/JasonForJoy/MPC-BERT."
    _may_end_in_digits = True

    def read(self, reader: Reader) -> Iterator[Example]:
        return reader.json(lambda record: _conversation(record, reader))

    def _seam(self, file: File) -> Seam | None:
        return json_seam(file, self.config.encoding)

    def _plain_table(self, part: Part, tally: Tally) -> pa.Table | None:
        lines = plain_lines(part)
        if not (found := lines and plain_columns(lines)):
            return None
        columns, loops = found
        if loops:
            tally.counts[_LOOPS] += loops
        return with_origin(part, columns)


def _conversation(record: Any, reader: Reader) -> Example:
    context = as_texts(field(record, "context"), "context")
    speakers = _per_turn(record, "ctx_spk", "ans_spk", len(context))
    addressees = _per_turn(record, "ctx_adr", "ans_adr", len(context))
    if min(speakers) < 1:
        raise RecordError("bad speaker", f"speakers are numbered from 1, but one is {min(speakers)}")
    if 0 in addressees or min(addressees) < -1:
        raise RecordError("bad speaker", f"an addressee is a speaker's number or -1, but they are {shown(addressees)}")
    links = as_list(field(record, "relation_at"), "relation_at")
    links.append([len(context), as_int(field(record, "ans_idx"), "ans_idx")])
    return {
        "utterances": [*context, as_text(field(record, "answer"), "answer")],
        "speakers": speakers,
        "addressees": addressees,
        "reply_to": _parents(links, len(speakers), reader),
    }


def _per_turn(record: Any, context_key: str, answer_key: str, turns: int) -> list[int]:
    values = as_ints(field(record, context_key), context_key)
    if len(values) != turns:
        raise RecordError("unequal lists", f"{context_key} has {len(values)} entries for {turns} utterances")
    return [*values, as_int(field(record, answer_key), answer_key)]


def _parents(links: list[Any], turns: int, reader: Reader) -> list[int]:
    parents, extra, loops = [-1] * turns, 0, 0
    for link in links:
        if type(link) is not list or len(link) != 2:
            raise RecordError("bad link", f"a link of relation_at is a reply and its parent, not {shown(link)}")
        reply, parent = link
        if type(reply) is not int or type(parent) is not int:
            reply, parent = as_ints(link, "a link of relation_at")
        if 0 <= reply == parent < turns:  # MPC-BERT's own converter writes these
            loops += 1
            continue
        if not (0 <= reply < turns and -1 <= parent < reply):
            raise RecordError("bad link", f"turn {reply} replies to turn {parent}, a later or missing one of {turns}")
        known = parents[reply]
        if known >= 0 and parent not in (-1, known):
            extra += 1
        if parent > known:
            parents[reply] = parent
    if extra:
        reader.count(changed("extra parents dropped"), extra)
    if loops:
        reader.count(_LOOPS, loops)
    return parents
