"""MultiWOZ (Budzianowski et al. 2018): one object of dialogues up to version 2.1, and lists of them in 2.2."""

import re
from collections.abc import Iterator
from typing import Any

import datasets

from turnloom._io.files import File
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import REPLIES, FolderCorpus
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.json_records import Search
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_label, as_list, as_objects, as_text, field, plain_name
from turnloom.processing.conversations.examples import Turn

__all__ = ["MultiWozBuilder"]

_SPEAKERS = ("USER", "SYSTEM")
_SIDES = {"user": 0, "system": 1, "0": 0, "1": 1}
_DIALOGUES = Search(is_record=lambda record: not {"log", "turns"}.isdisjoint(map(plain_name, record)), by_id=True)
_LISTS = {"vallistfile": "validation", "testlistfile": "test"}


class MultiWozBuilder(FolderCorpus):
    """Task-oriented dialogues between a tourist and a clerk, whose turns are the replies."""

    corpus = "multiwoz"
    columns = {**REPLIES, "dialogue_id": datasets.Value("string")}
    download_hint = "It is in the repository github.com/budzianowski/multiwoz."

    def _is_companion(self, file: File) -> bool:
        return file.path.stem.lower() in _LISTS

    def _regroup(self, splits: dict[str, list[File]]) -> dict[str, list[File]]:
        """Up to version 2.1 all dialogues are in one file, and lists name those that are not for training."""
        listed = [_LISTS[file.path.stem.lower()] for file in self._companions]
        return dict.fromkeys(["train", *listed], splits["train"]) if list(splits) == ["train"] else splits

    def read(self, reader: Reader) -> Iterator[Example]:
        lists = self._companion_readers(reader)
        splits = {id: _LISTS[own.file.path.stem.lower()] for own in lists for id in own.lines(_plain_id)}
        if not lists and reader.file.path.name == "data.json":
            warn(reader, "this holds the test dialogues too. Pass its folder, with valListFile and testListFile.")

        def rows(fields: Fields) -> Iterator[Example]:
            id = as_text(fields.take("dialogueid") or reader.enclosing.key or "", "dialogue_id")
            turns = _turns(fields)
            if not lists or splits.get(_plain_id(id), "train") == reader.split:
                yield from (row | {"dialogue_id": id} for _, row in self._replies(reader, turns))

        return self._parsed(reader, rows, _DIALOGUES)


def _plain_id(id: str) -> str:
    return re.sub(r"\.json$", "", id.strip().lower())


def _turns(fields: Fields) -> list[Turn]:
    if (log := fields.take("log")) is not None:
        return [(_SPEAKERS[at % 2], _text(turn, "text")) for at, turn in enumerate(as_list(log, "log"))]
    turns = as_objects(fields.need("turns"), "turns")
    return [(_SPEAKERS[as_label(field(own, "speaker"), _SIDES, "speaker")], _text(own, "utterance")) for own in turns]


def _text(turn: Any, key: str) -> str:
    return as_text(field(turn, key), key)
