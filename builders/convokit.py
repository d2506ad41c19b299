"""Corpora in ConvoKit's format (Chang et al. 2020)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from turnloom._core.counts import changed
from turnloom._io.files import File
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import ChatLog, Message, any_link, kept_in
from turnloom.builders._readers.chat_values import as_id, as_parents, as_said, as_score, as_speaker, optional_id
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.times import as_time
from turnloom.builders._readers.values import field
from turnloom.builders.reddit.entries import is_gone
from turnloom.errors import RecordError

__all__ = ["ConvoKitBuilder"]

_METADATA = {"speakers", "users", "conversations", "corpus", "index", "info"}


class ConvoKitBuilder(ChatCorpus):
    """Any corpus in ConvoKit's format, such as Reddit threads or Wikipedia talk pages."""

    corpus = "convokit"
    _is_private, _keeps_names, _keeps_bots = False, True, True
    download_hint = "Fetch a corpus with ConvoKit's own download function."

    def _select(self, files: list[File]) -> list[File]:
        files = [file for file in super()._select(files) if file.path.name.partition(".")[0] not in _METADATA]
        return [file for file in files if file.path.stem.lower() == "utterances"] or files

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        [reader] = readers
        conversations: defaultdict[str | None, list[Message]] = defaultdict(list)
        for conversation, message in reader.json(lambda record: _utterance(record, reader, self.config)):
            conversations[conversation].append(message)
        has_links = any(map(any_link, conversations.values()))
        return (ChatLog(_parents_first(messages), has_links) for messages in conversations.values())


def _utterance(record: Any, reader: Reader, config: ChatConfig) -> tuple[str | None, Message]:
    text = as_said(field(record, "text"), "text")
    meta = found if isinstance(found := record.get("meta"), dict) else {}
    return optional_id(field(record, "conversation_id", "root", default=None), "conversation_id"), Message(
        id=as_id(field(record, "id"), "id"),
        speaker=as_speaker(field(record, "speaker", "user"), "speaker"),
        text="" if is_gone(text) else text,
        file=reader.file,
        line=reader.line,
        time=_time(field(record, "timestamp", default=None), reader),
        parents=as_parents(field(record, "reply_to", "reply-to", default=None), "reply_to"),
        score=as_score(meta.get("score")),
        kept=kept_in(meta | record, config),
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
