"""Molweni (Li et al. 2020) and STAC: dialogues with discourse relations."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from turnloom._io.files import File
from turnloom._io.finding import split_by_name
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import ChatLog, Message, kept_in
from turnloom.builders._readers.chat_values import as_said, as_speaker
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_int, as_list, field
from turnloom.errors import RecordError
from turnloom.processing.messages.link import FROM_MISSING

__all__ = ["MolweniBuilder"]


class MolweniBuilder(ChatCorpus):
    """Molweni and STAC: multi-party dialogues whose discourse relations serve as reply links."""

    corpus = "molweni"
    _is_private, _keeps_names, _keeps_bots = False, True, True
    download_hint = "Its files are in the DP folder of github.com/HIT-SCIR/Molweni."
    _link_advice = "In a relation, x must be the earlier turn and y the later one, both counted from 0."

    def _select(self, files: list[File]) -> list[File]:
        # The repository holds the same dialogues twice, split in two ways. Reading both would mix train and test.
        files = super()._select(files)
        return [file for file in files if file.path.parent.name == "DP"] or files

    def _split_of(self, path: PurePosixPath) -> str | None:
        return split_by_name(path)

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        [reader] = readers
        return reader.json(lambda record: _dialogue(record, reader, self.config), inside=["data", "dialogues"])


def _dialogue(record: Any, reader: Reader, config: ChatConfig) -> ChatLog:
    messages = []
    for at, unit in enumerate(as_list(field(record, "edus"), "edus")):
        speaker, text = as_speaker(field(unit, "speaker"), "speaker"), as_said(field(unit, "text"), "text")
        messages.append(Message(str(at), speaker, text, reader.file, reader.line, kept=kept_in(unit, config)))
    if not messages:
        raise RecordError("no turns", "edus is empty")
    relations = as_list(field(record, "relations"), "relations")
    for parent, child in [(as_int(field(link, "x"), "x"), as_int(field(link, "y"), "y")) for link in relations]:
        if 0 <= child < len(messages):
            messages[child].parents += (str(parent),)
        else:
            reader.count(FROM_MISSING)
    return ChatLog(messages, has_links=True, in_order=True)
