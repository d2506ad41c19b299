"""DailyDialog (Li et al. 2017), as its lines of text or as the Hub's lists."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import datasets

from turnloom._core.counts import changed
from turnloom._io.files import File
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import REPLIES, FolderCorpus
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.reader import Reader, holds_objects
from turnloom.builders._readers.values import as_ints, as_texts, shown
from turnloom.builders.conversations.transcripts import turns_before_eou
from turnloom.errors import InputError, RecordError

__all__ = ["DailyDialogBuilder"]

_LABELS = {"acts": "act", "emotions": "emotion"}
_LABEL_FILE = re.compile(r"dialogues_(act|emotion|topic)(_\w+)?\.txt")


class DailyDialogBuilder(FolderCorpus):
    """Everyday dialogues between two people, with each turn's act and emotion."""

    corpus = "dailydialog"
    columns = {**REPLIES, **dict.fromkeys(_LABELS, datasets.List(datasets.Value("int32")))}
    suffixes = (*FolderCorpus.suffixes, ".txt")
    download_hint = "Its authors publish it at yanran.li/dailydialog."

    def _select(self, files: list[File]) -> list[File]:
        """Beside the splits, which are archives of their own, dialogues_text.txt holds them all again."""
        packed = [file for file in files if file.path.suffix == ".zip" and self._split_of(file.path)]
        if any(file.member for file in packed):
            raise InputError(
                f"{packed[0].name} is an archive in an archive. Unpack the outer one, and pass its folder."
            )
        files = super()._select(files)
        return [file for file in files if self._split_of(file.path)] or packed or files

    def _is_companion(self, file: File) -> bool:
        return bool(_LABEL_FILE.fullmatch(file.path.name))

    def read(self, reader: Reader) -> Iterator[Example]:
        if holds_objects(reader):
            return self._parsed(reader, lambda fields: self._from_lists(reader, fields))
        return self._from_lines(reader, self._companion_readers(reader))

    def _from_lists(self, reader: Reader, fields: Fields) -> Iterator[Example]:
        labels = {name: as_ints(fields.take(key, name) or [], key) for name, key in _LABELS.items()}
        return self._rows(reader, as_texts(fields.need("dialog", "utterances"), "dialog"), labels)

    def _from_lines(self, reader: Reader, companions: list[Reader]) -> Iterator[Example]:
        """A file of labels has a line for each line of the dialogues."""
        labels: dict[str, dict[int, list[int]]] = {name: {} for name in _LABELS}
        for name, key in _LABELS.items():
            wanted = re.sub("^dialogues(_text)?", f"dialogues_{key}", reader.file.path.name)
            for own in (own for own in companions if own.file.path.name == wanted):
                for found in own.lines(lambda line: as_ints(line.split(), "a label")):
                    labels[name][own.line] = found
        for texts in reader.lines(_texts):
            yield from self._rows(reader, texts, {name: own.get(reader.line, []) for name, own in labels.items()})

    def _rows(self, reader: Reader, texts: Sequence[str], labels: dict[str, Any]) -> Iterator[Example]:
        for name, own in labels.items():
            if len(own) != len(texts):
                reader.count(changed(f"{name} left out, since they are not one for each turn"), bool(own))
                labels[name] = [-1] * len(texts)
        for places, row in self._replies(reader, [(str(at % 2 + 1), text.strip()) for at, text in enumerate(texts)]):
            yield row | {name: own[places.start : places.stop] for name, own in labels.items()}


def _texts(line: str) -> list[str]:
    if "__eou__" not in line:
        raise RecordError("short line", f"a line holds turns that each end in __eou__, unlike {shown(line)}")
    return turns_before_eou(line)
