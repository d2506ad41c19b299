"""Multi-Session Chat (Xu, Szlam and Weston 2022), as ParlAI has it or as the Hub's flat sessions."""

import re
from collections.abc import Iterator
from typing import Any

from turnloom._core.tables import TEXTS
from turnloom._io.files import File
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import NO_REPLY, FolderCorpus
from turnloom.builders._base.grounded import ONE_SIDE, one_side
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_list, as_text, as_texts, field, plain_name, shown, side_by_side
from turnloom.errors import RecordError
from turnloom.processing.conversations.examples import Turn

__all__ = ["MscBuilder"]

_SPEAKERS = ("Speaker 1", "Speaker 2")
_SIDES = {"speaker1": 0, "speaker2": 1, "bot0": 0, "bot1": 1}


class MscBuilder(FolderCorpus):
    """Two people with personas who talk again after hours or days, with their earlier sessions."""

    corpus = "msc"
    columns = {**ONE_SIDE, "partner_persona": TEXTS}
    suffixes = (*FolderCorpus.suffixes, ".txt")
    download_hint = "ParlAI's task msc downloads it."

    def read(self, reader: Reader) -> Iterator[Example]:
        return self._parsed(reader, lambda fields: self._rows(reader, fields))

    def _select(self, files: list[File]) -> list[File]:
        """The folder of summaries holds the same dialogues again."""
        files = super()._select(files)
        return [file for file in files if not re.search("personasummary", str(file.path))] or files

    def _rows(self, reader: Reader, fields: Fields) -> Iterator[Example]:
        if fields.get("dialog") is None:
            pairs = side_by_side("speaker and dialogue", fields.need("speaker"), fields.need("dialogue"))
            turns = _turns([{"id": speaker, "text": text} for speaker, text in pairs])
        else:
            turns = _turns(fields.need("dialog"))
        sessions = as_list(fields.take("previousdialogs") or [], "previous_dialogs")
        earlier = [turn for session in sessions for turn in _turns(field(session, "dialog"))]
        personas, responders, has_rows = _personas(fields), self._responders(reader, _SPEAKERS), False
        for own, speaker in enumerate(_SPEAKERS):
            if speaker in responders and (side := one_side(turns, speaker, personas[own], earlier)):
                has_rows = True
                yield side[1] | {"partner_persona": personas[1 - own]}
        reader.count(NO_REPLY, 0 if has_rows else 1)


def _turns(dialog: Any) -> list[Turn]:
    """Earlier sessions name no speakers, and some first turns have a worker's number. There the first one starts."""
    turns = []
    for at, turn in enumerate(as_list(dialog, "dialog")):
        name = as_text(field(turn, "id", default=None) or _SPEAKERS[at % 2], "id")
        if (side := at % 2 if name.isdigit() else _SIDES.get(plain_name(name))) is None:
            raise RecordError("unknown role", f"the speaker {shown(name)} is neither Speaker 1 nor Speaker 2")
        turns.append((_SPEAKERS[side], as_text(field(turn, "text"), "text")))
    return turns


def _personas(fields: Fields) -> list[list[str]]:
    """What each had said of themselves before this session, or else what they were given."""
    given = fields.take("personas", "initpersonas")
    if given is None and (first := fields.take("initpersonachat")):
        given = field(first, "init_personas")
    personas = [fields.need("persona1"), fields.need("persona2")] if given is None else as_list(given, "personas")
    if len(personas) != 2:
        raise RecordError("unequal lists", f"there are {len(personas)} personas for two speakers")
    return [as_texts(persona, "a persona") for persona in personas]
