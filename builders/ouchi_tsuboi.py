"""The Ubuntu addressee and response selection corpus (Ouchi and Tsuboi 2016)."""

from collections.abc import Iterator
from typing import Any

from turnloom._io.files import File
from turnloom.builders._base.corpus import Corpus, Example
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.split_keys import by_splits_in, own_records, splits_in
from turnloom.builders._readers.values import as_list, as_text, shown
from turnloom.errors import RecordError, SettingsError

__all__ = ["OuchiTsuboiBuilder"]


class OuchiTsuboiBuilder(Corpus):
    """Ubuntu chats of 5, 10 or 15 turns, each turn with its speaker and addressee."""

    corpus = "ouchi-tsuboi"
    _variants = ("5", "10", "15")
    download_hint = "Its files are on Google Drive, linked from the README of github.com/JasonForJoy/MPC-BERT."
    _may_end_in_digits = True

    def read(self, reader: Reader) -> Iterator[Example]:
        return own_records(reader, _conversation)

    def _select(self, files: list[File]) -> list[File]:
        files = super()._select(files)
        lengths = sorted({file.path.stem for file in files} & set(self._variants), key=int)
        if self.config.name == "default" and len(lengths) > 1:
            raise SettingsError(
                f"The files hold conversations of lengths {', '.join(lengths)}. "
                f"Choose one, as in ouchi-tsuboi/{lengths[0]}."
            )
        return [file for file in files if not lengths or self.config.name in ("default", file.path.stem)]

    def _regroup(self, splits: dict[str, list[File]]) -> dict[str, list[File]]:
        return by_splits_in(splits, lambda file, given: splits_in(file, self.config.encoding, given))


def _conversation(record: Any) -> Example:
    people: dict[str, int] = {}
    latest_turn: dict[int, int] = {}
    row: Example = {"utterances": [], "speakers": [], "addressees": [], "reply_to": []}
    for index, turn in enumerate(as_list(record, "a conversation")):
        if not isinstance(turn, list) or len(turn) != 3:
            raise RecordError("wrong type", f"turn {index} must be [speaker, text, addressee], not {shown(turn)}")
        name, text, to = (as_text(part, f"each part of turn {index}") for part in turn)
        speaker = people.setdefault(name, len(people) + 1)
        addressee = -1 if to.strip() in ("-", "") else people.setdefault(to, len(people) + 1)
        for column, value in zip(row.values(), (text, speaker, addressee, latest_turn.get(addressee, -1)), strict=True):
            column.append(value)
        latest_turn[speaker] = index
    if not people:
        raise RecordError("no turns", "the conversation has no turns")
    return row
