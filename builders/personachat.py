"""PersonaChat (Zhang et al. 2018), as ParlAI's numbered text or Hugging Face's JSON."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import datasets

from turnloom._core.tables import TEXTS
from turnloom._io.files import File
from turnloom._io.text import RECORD_LIMIT
from turnloom.builders._base.corpus import Corpus, Example
from turnloom.builders._base.grounded import WITH_PERSONA
from turnloom.builders._readers.reader import Reader, reject
from turnloom.builders._readers.split_keys import by_splits_in, own_records, splits_in
from turnloom.builders._readers.values import as_list, as_texts, field, shown
from turnloom.errors import RecordError, SettingsError

__all__ = ["PersonaChatBuilder"]

_NUMBERED = re.compile(r"\s*(\d{1,9})[ \xa0](.*)", re.DOTALL)
_PERSONA = re.compile(r"(your|partner['’]s)\spersona:(.*)", re.DOTALL | re.IGNORECASE)
_MOST_ROUNDS = 500  # each round holds all those before it, so a row grows with the square of this


@dataclasses.dataclass
class _Dialogue:
    source: str
    own: list[str] = dataclasses.field(default_factory=list)
    partner: list[str] = dataclasses.field(default_factory=list)
    turns: list[str] = dataclasses.field(default_factory=list)
    candidates: list[list[str]] = dataclasses.field(default_factory=list)

    def repeated_characters(self) -> int:
        """Each round holds the persona, and all turns so far."""
        rounds = len(self.candidates)
        said = sum(len(turn) * (rounds - at // 2) for at, turn in enumerate(self.turns))
        return said + rounds * sum(map(len, self.own))

    def row(self) -> Example:
        rounds = len(self.candidates)
        return {
            "source": self.source,
            "utterances": self.turns,
            "persona": self.own,
            "partner_persona": self.partner,
            "histories": [self.turns[: 2 * number] for number in range(1, rounds + 1)],
            "persona_candidates": [self.own] * rounds,
            "persona_grounding": [[-1] * len(self.own)] * rounds,
            "response_candidates": self.candidates,
        }


class PersonaChatBuilder(Corpus):
    """Two-person chats in which each side plays a persona."""

    corpus = "personachat"
    columns = {**WITH_PERSONA, "partner_persona": TEXTS, "response_candidates": datasets.List(TEXTS)}
    suffixes = (".txt",)
    two_party = True

    def read(self, reader: Reader) -> Iterator[Example]:
        if _is_json(reader.file):
            for whole in own_records(reader, lambda record: _from_json(record, reader.source)):
                yield from _finished(whole, reader)
            return
        dialogue, last = None, 0
        for number, whose, cells in reader.lines(_line):
            if dialogue is None or number <= last:  # each dialogue counts its lines from 1
                yield from _finished(dialogue, reader)
                dialogue = _Dialogue(reader.source)
            last = number
            if whose:
                (dialogue.own if whose == "your" else dialogue.partner).append(cells[0])
            else:
                dialogue.turns += cells[:2]
                dialogue.candidates.append(cells[3].split("|") if len(cells) > 3 and cells[3] else [])
        yield from _finished(dialogue, reader)

    def _regroup(self, splits: dict[str, list[File]]) -> dict[str, list[File]]:
        encoding = self.config.encoding
        return by_splits_in(splits, lambda file, given: splits_in(file, encoding, given) if _is_json(file) else {given})

    def _addresses(self) -> Sequence[str]:
        return ["https://dl.fbaipublicfiles.com/parlai/personachat/personachat.tgz"]

    def _select(self, files: list[File]) -> list[File]:
        """ParlAI ships the same dialogues in many versions, which must not be read as one corpus."""
        files = super()._select(files) or list(filter(_is_json, files))
        if self._published:
            return [file for file in files if file.path.name.endswith("_self_original.txt")]
        found = (re.search(r"_((self|other|both|none)_(original|revised).*)\.txt", file.path.name) for file in files)
        versions = sorted({match[1] for match in found if match})
        if len(versions) > 1:
            raise SettingsError(
                f"The files hold several versions of PersonaChat: {', '.join(versions)}. "
                f"Choose one with a glob, such as --data 'FOLDER/*_{versions[-1]}.txt'."
            )
        return files


def _is_json(file: File) -> bool:
    return file.path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def _from_json(record: Any, source: str) -> _Dialogue:
    """Each round has all turns so far as its history, and the true response as its last candidate."""
    dialogue = _Dialogue(source, own=as_texts(field(record, "personality"), "personality"))
    for number, entry in enumerate(as_list(field(record, "utterances"), "utterances"), 1):
        history, candidates = (as_texts(field(entry, key), key) for key in ("history", "candidates"))
        if len(history) != len(dialogue.turns) + 1 or not candidates:
            found = f"{len(history)} turns of history and {len(candidates)} candidates"
            raise RecordError("bad round", f"round {number} needs all turns before it and a response, but has {found}")
        dialogue.turns += [history[-1], candidates[-1]]
        dialogue.candidates.append(candidates)
    return dialogue


def _line(line: str) -> tuple[int, str, list[str]]:
    numbered = _NUMBERED.fullmatch(line)
    if numbered is None:
        raise RecordError("no line number", f"a line starts with its number in the dialogue, unlike {shown(line)}")
    number, text = int(numbered[1]), numbered[2]
    if persona := _PERSONA.fullmatch(text):
        return number, persona[1].lower(), [persona[2].strip()]
    if "\t" not in text:
        raise RecordError("short line", "a line holds a persona sentence, or two turns with a tab between them")
    return number, "", [cell.strip() for cell in text.split("\t")]


def _finished(dialogue: _Dialogue | None, reader: Reader) -> Iterator[Example]:
    if dialogue is not None and len(dialogue.candidates) > _MOST_ROUNDS:
        reject(reader, RecordError("too many turns", f"the dialogue that ends here has over {_MOST_ROUNDS} rounds"))
    elif dialogue is not None and dialogue.repeated_characters() > RECORD_LIMIT:
        reject(reader, RecordError("too long", "the rounds of the dialogue that ends here would hold over 64 MiB"))
    elif dialogue is not None and dialogue.turns:
        yield dialogue.row()
    elif dialogue is not None:
        reject(reader, RecordError("no turns", "the dialogue that ends here has personas and no turns"))
