"""Messages one by one, as most readers of chats make them, and the Arrow table that they become."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import STRING, joined
from turnloom._core.counts import Counts, changed
from turnloom._core.ragged import Array, nest, offsets_of
from turnloom._core.tables import BOT, CUT, FORWARDED, MESSAGES, NOTICE
from turnloom._io.files import File
from turnloom.builders._readers.chat_values import as_kept
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.values import field as value_of
from turnloom.processing.messages.table import kinds_of, times_of

Name = tuple[str, str]  # one that somebody goes by, and their `speaker`

_SURROGATE = re.compile("[\ud800-\udfff]")
_MESSAGES_AT_ONCE = 8192


@dataclass(slots=True)
class Message:
    """`id` is "" where the format has none, and `speaker` is None for an anonymous author.

    In `text`, `<@SPEAKER>` is a mention. `time` is in seconds.
    """

    id: str
    speaker: str | None
    text: str
    file: File
    line: int
    time: float | None = None
    parents: tuple[str, ...] = ()
    is_notice: bool = False  # said by the service, such as "has joined"
    topic: str | None = None  # unlinked messages share a window only with those of the same topic
    is_forwarded: bool = False  # so it was not written as a response
    is_by_a_bot: bool = False
    score: float | None = None
    names: tuple[Name, ...] = ()  # of its author, and of those whom it mentions
    kept: Sequence[str | None] = ()  # the values of `own_columns`
    is_labelled: bool = True  # so that in a chat which `has_links`, it starts a thread if it has no parent


@dataclass
class ChatLog:
    """Messages that can reply to one another."""

    messages: list[Message] = field(default_factory=list)
    has_links: bool = False  # the source gives every link, so that a message with none starts a thread
    in_order: bool = False  # so it is not sorted by time


def names_of(speaker: str | None, *names: object) -> tuple[Name, ...]:
    return () if speaker is None else tuple({(name, speaker): None for name in names if isinstance(name, str)})


def any_link(messages: Iterable[Message]) -> bool:
    return any(message.parents for message in messages)


def own_columns(config: ChatConfig) -> list[str]:
    """Those of `keep_columns` that must come from the files."""
    return [name for name in dict.fromkeys(config.keep_columns) if name not in MESSAGES and name not in CUT]


def kept_in(record: Any, config: ChatConfig) -> Sequence[str | None]:
    if not config.keep_columns:
        return ()
    return [as_kept(value_of(record, name, default=None)) for name in own_columns(config)]


def tables_of_logs(logs: Iterable[ChatLog], config: ChatConfig, counts: Counts) -> Iterator[pa.Table]:
    """Small chats share a table. The chats are numbered from 0, those with no messages included."""
    held, size = list[tuple[int, ChatLog]](), 0
    for number, log in enumerate(logs):
        held.append((number, log))
        if (size := size + len(log.messages)) >= _MESSAGES_AT_ONCE:
            yield _table(held, config, counts)
            held, size = [], 0
    if size:
        yield _table(held, config, counts)


def texts(values: Sequence[str | None], counts: Counts | None = None) -> pa.Array:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot hold."""
    try:
        return pa.array(values, STRING)
    except UnicodeEncodeError:
        if counts is not None:
            broken = sum(len(_SURROGATE.findall(value or "")) for value in values)
            counts.add(changed("broken characters replaced"), broken)
        return pa.array([value and _SURROGATE.sub("\ufffd", value) for value in values], STRING)


def sources_in(files: Sequence[File], unit: str, lines: Array | pa.ChunkedArray) -> pa.Array:
    """Such as "chat.txt, line 7", from each message's file or from the one that all are in."""
    paths = texts([str(file.path) for file in files])
    return joined(paths[0].as_py() if len(paths) == 1 else paths, f", {unit} ", lines)


def lists_of(lists: Sequence[Sequence[str]]) -> pa.Array:
    return nest(texts([item for own in lists for item in own]), offsets_of(np.array(list(map(len, lists)), np.int64)))


def names_column(names: Sequence[Sequence[Name]]) -> pa.Array:
    parts = [texts([pair[side] for own in names for pair in own]) for side in (0, 1)]
    sizes = np.array(list(map(len, names)), np.int64)
    return nest(pa.StructArray.from_arrays(parts, ["name", "speaker"]), offsets_of(sizes))


def _table(logs: list[tuple[int, ChatLog]], config: ChatConfig, counts: Counts) -> pa.Table:
    messages = [message for _, log in logs for message in log.messages]
    sizes = [len(log.messages) for _, log in logs]

    def column(name: str) -> list[Any]:
        return [getattr(message, name) for message in messages]

    said, has_links = texts(column("text"), counts), np.repeat([log.has_links for _, log in logs], sizes)
    marks = {NOTICE: "is_notice", FORWARDED: "is_forwarded", BOT: "is_by_a_bot"}
    return pa.table(
        {
            "chat": np.repeat([number for number, _ in logs], sizes),
            "has_links": has_links,
            "starts_thread": has_links & np.array([own.is_labelled and not own.parents for own in messages], bool),
            "in_order": np.repeat([log.in_order for _, log in logs], sizes),
            **{name: texts(column(name)) for name in ("id", "speaker", "topic")},
            "text": said,
            "parents": lists_of(column("parents")),
            "time": times_of(np.array(column("time"), np.float64)),
            "score": pa.array(column("score"), pa.float64()),
            "kind": kinds_of(said, **{kind: np.array(column(name), bool) for kind, name in marks.items()}),
            "source": sources_in([message.file for message in messages], "line", np.array(column("line"))),
            "names": names_column(column("names")),
            **{
                name: texts([kept[at] if kept else None for kept in column("kept")])
                for at, name in enumerate(own_columns(config))
            },
        }
    )
