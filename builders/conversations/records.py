"""The records of a file of conversations, which may be JSON, Parquet, a workbook or delimited text."""

import itertools
from collections.abc import Iterator
from typing import Any

from turnloom.builders._readers import layout_names as names
from turnloom.builders._readers.dialects import Layout
from turnloom.builders._readers.json_records import Search
from turnloom.builders._readers.reader import Reader, holds_objects, objects_of, rows_of
from turnloom.builders.conversations.layouts import WANTED, is_conversation, is_turn
from turnloom.builders.conversations.turns import is_name
from turnloom.errors import InputError, RecordError

_SAMPLE = 20


def records_of(reader: Reader) -> Iterator[tuple[int, Any]]:
    if holds_objects(reader):
        return _without_single_turns(reader, _with_bare_lists(reader))
    layout = Layout({}, accepts=lambda found: names.names_a_conversation(found) or found == {"text"}, wanted=WANTED)
    return (
        (line, row if isinstance(row, RecordError) else dict(zip(row.header, row.cells, strict=False)))
        for line, row in rows_of(reader, layout, "csv")
    )


def _with_bare_lists(reader: Reader) -> Iterator[tuple[int, Any]]:
    """A list of turns is one conversation, where any other list is one of records."""
    held, line, around = list[Any](), 0, None
    for number, record in objects_of(reader, Search(["data"], is_conversation)):
        if held and reader.enclosing is not around:
            yield line, held
            held = []
        if held or (reader.enclosing is not around and reader.enclosing.is_listed and is_turn(record)):
            line = line if held else number
            held.append(record)
        else:
            yield number, record
        around = reader.enclosing
    if held:
        yield line, held


def _without_single_turns(reader: Reader, records: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """A list of two texts is a question and its answer, unless the same few names keep coming first."""
    for first in itertools.islice(records, 1):
        sample = [first, *itertools.islice(records, _SAMPLE if isinstance(first[1], list) else 0)]
        starts = [pair[0] for _, pair in sample if isinstance(pair, list) and len(pair) == 2 and is_name(pair[0])]
        if len(starts) == len(sample) > len(set(starts)):
            raise InputError(
                f"{reader.file.name}, line {first[0]}: each list looks like one speaker and text, and not like a "
                'conversation. Put the turns of a conversation under a key, as in {"messages": [["Ann", "Hi"], ...]}.'
            )
        yield from itertools.chain(sample, records)
