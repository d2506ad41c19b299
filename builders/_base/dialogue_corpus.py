"""The base of the corpora whose records are whole dialogues between people with names or roles."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import datasets

from turnloom._core.counts import skipped
from turnloom._core.options import repeated_option
from turnloom._core.roles import Message
from turnloom._core.tables import DIALOGUE, OBJECTS
from turnloom._io.files import File
from turnloom.builders._base.corpus import Corpus, Example
from turnloom.builders._base.signatures import lookalikes
from turnloom.builders._readers.config import CorpusConfig
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.json_records import Search
from turnloom.builders._readers.notes import pass_over
from turnloom.builders._readers.reader import FileGroup, Reader, objects_of, tally_of, unit_of
from turnloom.builders._readers.values import listed
from turnloom.errors import SettingsError
from turnloom.processing.conversations.examples import Turn, reply_rows, thread_of
from turnloom.processing.conversations.role_names import plain_speaker, responders_among

REPLIES = {**DIALOGUE, "thread": datasets.Value("int64"), "messages": OBJECTS}
NO_REPLY = skipped("no reply by the assistant")

_MOST_SPEAKERS = 1_000


@dataclass
class DialogueConfig(CorpusConfig):
    assistant: tuple[str, ...] = repeated_option("Take the replies of this speaker, by name or role.")


class DialogueCorpus(Corpus):
    """`assistant` is an option of reading here, since it decides which replies get rows."""

    columns: ClassVar[dict[str, Any]] = REPLIES
    BUILDER_CONFIG_CLASS: ClassVar[type[CorpusConfig]] = DialogueConfig
    suffixes: ClassVar[tuple[str, ...]] = (".json", ".jsonl", ".ndjson", ".parquet", ".arrow")

    def _responders(self, reader: Reader, speakers: Iterable[str], default: Sequence[str] = ()) -> set[str]:
        """`default` are those whom the corpus itself takes for the assistant."""
        people, seen = list(dict.fromkeys(speakers)), tally_of(reader).speakers
        if self.config.assistant:
            wanted = set(map(plain_speaker, self.config.assistant))
            seen |= {who: None for who in people if len(seen) < _MOST_SPEAKERS or plain_speaker(who) in wanted}
        return responders_among(people, self.config.assistant or default)

    def _parsed(
        self, reader: Reader, parse: Callable[[Fields], Iterable[Example]], search: Search | None = None
    ) -> Iterator[Example]:
        """The rows of each record of JSON, Parquet or a loaded dataset. Keys that `parse` leaves are named."""

        def rows_of(record: Any) -> list[Example]:
            fields = Fields(record)
            rows = list(parse(fields))
            pass_over(reader, fields.left)
            return rows

        found = reader.records(objects_of(reader, search or Search()), rows_of, unit_of(reader))
        return (row for rows in found for row in rows)

    def _replies(
        self, reader: Reader, turns: Sequence[Turn], system: Sequence[Message] = (), default: Sequence[str] = ()
    ) -> Iterator[tuple[range, Example]]:
        """Each reply's row, with the places of its turns."""
        responders = self._responders(reader, (speaker for speaker, _ in turns), default)
        shared, has_rows = {"thread": thread_of([text for _, text in turns])}, False
        for places, row in reply_rows(turns, responders, system):
            has_rows = True
            yield places, row | shared
        if not has_rows:
            reader.count(NO_REPLY)

    @property
    def _reads_in_one_piece(self) -> bool:
        return super()._reads_in_one_piece or bool(self.config.assistant)

    def _review(self, group: FileGroup) -> None:
        group.memory.setdefault("speakers", {}).update(group.tally.speakers)

    def _check_split(self, split: str, memory: dict[str, Any]) -> None:
        speakers = memory.get("speakers", {})
        for name in self.config.assistant if split == self._first_split else ():  # a test file may lack someone
            if plain_speaker(name) not in map(plain_speaker, speakers):
                raise SettingsError(f"Nobody is called {name!r}. Check --assistant. There are {listed(speakers)}.")


class FolderCorpus(DialogueCorpus):
    """One whose publisher's folder or export also holds databases, schemas and the like."""

    def _select(self, files: list[File]) -> list[File]:
        files = super()._select(files)
        return [file for file in files if self.corpus in lookalikes(file, self.config.encoding)] or files
