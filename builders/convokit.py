"""Corpora in ConvoKit's format (Chang et al. 2020)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from turnloom._core.counts import changed
from turnloom._io.files import File
from turnloom.builders._shared.chats.base import ChatCorpus
from turnloom.builders._shared.chats.message import ChatLog, Message, chats_of_one_source
from turnloom.builders._shared.chats.reddit import GONE
from turnloom.builders._shared.chats.times import as_time
from turnloom.builders._shared.chats.values import as_id, as_parents, as_said, as_speaker, optional_id
from turnloom.builders._shared.reader import Reader
from turnloom.builders._shared.values import field
from turnloom.errors import RecordError

__all__ = ["ConvoKitBuilder"]

_METADATA = {"speakers", "users", "conversations", "corpus", "index", "info"}


class ConvoKitBuilder(ChatCorpus):
    """Any corpus in ConvoKit's format, such as Reddit threads or Wikipedia talk pages."""

    corpus = "convokit"
    _is_private = False
    download_hint = "Fetch a corpus with ConvoKit's own download function."

    def _select(self, files: list[File]) -> list[File]:
        files = [file for file in super()._select(files) if file.path.name.partition(".")[0] not in _METADATA]
        return [file for file in files if file.path.stem.lower() == "utterances"] or files

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        [reader] = readers
        conversations: defaultdict[str | None, list[Message]] = defaultdict(list)
        for conversation, message in reader.json(lambda record: _utterance(record, reader)):
            conversations[conversation].append(message)
        return chats_of_one_source(ChatLog(_parents_first(messages)) for messages in conversations.values())


def _utterance(record: Any, reader: Reader) -> tuple[str | None, Message]:
    text = as_said(field(record, "text"), "text")
    return optional_id(field(record, "conversation_id", "root", default=None), "conversation_id"), Message(
        id=as_id(field(record, "id"), "id"),
        speaker=as_speaker(field(record, "speaker", "user"), "speaker"),
        text="" if text in GONE else text,
        file=reader.file,
        line=reader.line,
        time=_time(field(record, "timestamp", default=None), reader),
        parents=as_parents(field(record, "reply_to", "reply-to", default=None), "reply_to"),
    )


def _time(value: Any, reader: Reader) -> float | None:
    """The format allows anything, and corpora have NOT_RECORDED, or 02:10.5 for a place in a recording."""
    try:
        return as_time(value, "timestamp")
    except RecordError:
        reader.count(changed("times that are no dates ignored"))
        return None


def _parents_first(messages: list[Message]) -> list[Message]:
    """The format gives the order of lines no meaning, so where times are missing or equal the links decide it."""
    if len({message.time for message in messages}) == len(messages) > 1:
        return messages
    positions = {message.id: at for at, message in enumerate(messages)}
    ordered: list[Message] = []
    placed: set[int] = set()
    for start in range(len(messages)):
        path = []
        at: int | None = start
        while at is not None and at not in placed:
            placed.add(at)
            path.append(messages[at])
            at = positions.get(path[-1].parents[0]) if path[-1].parents else None
        ordered += reversed(path)
    return ordered
