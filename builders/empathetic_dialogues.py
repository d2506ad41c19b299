"""EmpatheticDialogues (Rashkin et al. 2019), which has a turn in each row."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import datasets

from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import REPLIES, DialogueCorpus
from turnloom.builders._base.signatures import head_of
from turnloom.builders._readers.dialects import Layout
from turnloom.builders._readers.json_records import is_json
from turnloom.builders._readers.reader import Reader, rows_of, unit_of
from turnloom.builders._readers.tables import TableRow
from turnloom.builders._readers.values import as_int, as_text, field

__all__ = ["EmpatheticDialoguesBuilder"]

_NAMES = ("conv_id", "utterance_idx", "speaker_idx", "context", "prompt", "utterance")
_LAYOUT = Layout({name: [name] for name in _NAMES}, has_unnamed_cells=True)  # false responses follow the last column
_SPEAKERS = ("listener", "speaker")  # the one who tells of a situation has the odd turns


class _Turn(NamedTuple):
    conversation: str
    number: int
    emotion: str
    situation: str
    text: str
    source: str


class EmpatheticDialoguesBuilder(DialogueCorpus):
    """One person tells of an emotional situation, and a listener replies."""

    corpus = "empathetic-dialogues"
    columns = {**REPLIES, "emotion": datasets.Value("string"), "situation": datasets.Value("string")}
    suffixes = (*DialogueCorpus.suffixes, ".csv")
    download_hint = "The README of github.com/facebookresearch/EmpatheticDialogues links to it."

    def read(self, reader: Reader) -> Iterator[Example]:
        for _, found in itertools.groupby(self._turns(reader), lambda turn: turn.conversation):
            turns = sorted(found, key=lambda turn: turn.number)
            for places, row in self._replies(reader, [(_SPEAKERS[turn.number % 2], turn.text) for turn in turns]):
                last = turns[places[-1]]
                yield row | {"source": last.source, "emotion": last.emotion, "situation": last.situation}

    def _turns(self, reader: Reader) -> Iterator[_Turn]:
        unit = unit_of(reader)
        if unit == "line" and is_json(reader.file, reader.encoding):
            return reader.json(lambda record: _turn([field(record, name) for name in _NAMES], reader))
        # As published, the file spells its commas out and quotes nothing.
        head = head_of(reader.file, reader.encoding) or ""
        is_bare = head.lstrip().startswith("conv_id,u") and "_comma_" in head

        def parse(row: TableRow) -> _Turn:
            return _turn([_unquoted(row.cell(name)) if is_bare else row.cell(name) for name in _NAMES], reader)

        return reader.records(rows_of(reader, _LAYOUT, "none" if is_bare else "csv"), parse, unit)


def _unquoted(cell: str) -> str:
    """Where that file was saved again, a cell with quotation marks has been quoted."""
    is_quoted = cell.startswith('"') and cell.endswith('"') and '""' in cell[1:-1]
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _turn(values: list[Any], reader: Reader) -> _Turn:
    id, number, speaker, *texts = values
    as_int(speaker, "speaker_idx")  # which shows that no comma has shifted the cells
    emotion, situation, text = (as_text(own, "a text").replace("_comma_", ",") for own in texts)
    return _Turn(as_text(id, "conv_id"), as_int(number, "utterance_idx"), emotion, situation, text, reader.source)
