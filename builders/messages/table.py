"""From a table's records to its messages."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from turnloom._core.options import flag
from turnloom.builders._shared.chats.message import ChatLog, Message, chats_of_one_source
from turnloom.builders._shared.chats.timeline import Timeline
from turnloom.builders._shared.chats.times import DAY, Moment, as_moment
from turnloom.builders._shared.chats.values import as_id, as_parents, as_said, as_speaker, optional_id, unescaped
from turnloom.builders._shared.notes import inform, warn
from turnloom.builders._shared.reader import Reader
from turnloom.builders._shared.values import field, plain_name, shown
from turnloom.builders.messages.choosing import (
    MessagesConfig,
    choose,
    doubt,
    given_columns,
    looks_like,
    setting_of,
    spellings_of,
)
from turnloom.builders.messages.grouping import MessageRow, check_ids, group
from turnloom.builders.messages.records import Record
from turnloom.builders.messages.speakers import join_spellings, part_shared_ids
from turnloom.errors import InputError, RecordError

_TIME_REMEDY = ", or pass --time-format or --time-column ''"


class Table:
    def __init__(self, reader: Reader, config: MessagesConfig) -> None:
        self._reader, self._config, self._timeline = reader, config, Timeline(reader)
        self._spellings = spellings_of(config)
        self._choices: dict[tuple[str, ...], dict[str, int]] = {}  # JSON records differ in their keys
        self._columns: dict[str, str] = {}  # the first that was found for each role
        self._bots: set[str] = set()
        # Unused columns that may tell chats apart: their places, their first value in each chat, and those that do.
        self._suspects: dict[tuple[str, ...], list[int]] = {}
        self._first_values: dict[tuple[str, str | None], Any] = {}
        self._dividing: dict[str, None] = {}

    def chats(self, records: Iterator[tuple[int, Any]]) -> Iterator[ChatLog]:
        reader, config = self._reader, self._config
        rows = list(reader.records(records, self._row, reader.unit))
        if not rows:
            return
        self._check_columns(rows[0].message)
        if not plain_name(self._columns["speaker"]).endswith("id"):
            join_spellings(rows, reader)
        chats = group(rows)
        self._timeline.settle([row.message for row in chat] for chat in chats)
        self._tell_of_columns(rows)
        if config.conversation_column is None:
            check_ids(chats, reader)
        if config.speaker_column is None and "name" in self._columns and sum(map(part_shared_ids, chats)):
            ids, names = self._columns["speaker"], self._columns["name"]
            warn(
                reader,
                f"one {ids!r} has several names in {names!r}, and each is taken for a speaker. To go by one column, "
                f"pass --speaker-column {ids!r} or --speaker-column {names!r}.",
            )
        yield from chats_of_one_source(self._chat(chat) for chat in chats)

    def _chat(self, rows: list[MessageRow]) -> ChatLog:
        chat = ChatLog([row.message for row in rows], bots=self._bots, unit=self._reader.unit)
        for row in rows:
            chat.add_names(row.message.speaker, row.name)
        # Tweets that only follow one another are by strangers.
        if re.search("tweet|status", self._columns.get("reply", ""), re.IGNORECASE):
            for message in chat.messages:
                message.lane = message.id
                message.text = unescaped(re.sub(r"(?<![\w@])@(\d+)\b", r"<@\1>", message.text))
        return chat

    def _row(self, record: Record) -> MessageRow:
        places = self._choices.get(record.keys) or self._choose(record.keys)
        values = {role: record.values[at] for role, at in places.items()}
        speaker, name = values["speaker"], values.get("name")
        if isinstance(speaker, dict):
            name = field(speaker, "name", "username", "screen_name", default=name)
            speaker = field(speaker, "id", default=name)
        message = Message(
            id=as_id(values["id"], "the id") if "id" in values else "",
            speaker=as_speaker(speaker, "the speaker"),
            text=as_said(values.get("text"), "the text"),
            file=self._reader.file,
            line=self._reader.line,
            parents=as_parents(values.get("reply"), "the reply target"),
            addressee=_addressee(values.get("addressee")),
        )
        if message.speaker and str(values.get("bot")).strip().lower() in ("true", "1", "1.0", "yes"):
            self._bots.add(message.speaker)
        conversation = optional_id(values.get("conversation"), "the conversation")
        if "thread" in values and (thread := optional_id(values["thread"], "the thread")) != message.id:
            message.lane = thread
        if "conversation" not in values and not message.id:
            conversation = str(record.list_number)
        for at in self._suspects[record.keys]:
            key, value = record.keys[at], record.values[at] if at < len(record.values) else None
            if self._first_values.setdefault((key, conversation), value) != value:
                self._dividing[key] = None
        self._timeline.add(message, self._moment(values), values.get("time"))
        return MessageRow(message, conversation, name if isinstance(name, str) else None)

    def _choose(self, keys: tuple[str, ...]) -> dict[str, int]:
        places = choose(keys, self._spellings)
        if "speaker" not in places:
            problem = f"{self._config.speaker_column or 'speaker'} is missing from {shown(keys)}"
            raise RecordError("missing field", f"{problem}; name the columns with --speaker-column and --id-column")
        self._choices[keys] = places
        unused = [at for at in range(len(keys)) if at not in places.values()]
        self._suspects[keys] = [at for at in unused if looks_like("conversation", keys[at])]
        self._columns = {role: keys[at].strip() for role, at in places.items()} | self._columns
        return places

    def _moment(self, values: Mapping[str, Any]) -> Moment | None:
        day, clock, pattern = values.get("time"), values.get("clock"), self._config.time_format
        if clock is None or clock == "" or not day:
            return as_moment(day, "the time", pattern, _TIME_REMEDY)
        if pattern:
            with contextlib.suppress(RecordError):  # it may be for the date alone
                return as_moment(f"{day} {clock}", "the time", pattern)
        start = as_moment(day, "the date", pattern, _TIME_REMEDY) or Moment(0)
        is_sheet_day = start.day is None and start.seconds < DAY  # such days become seconds later, all at once
        if start.seconds % (1 if is_sheet_day else DAY):  # it has a clock of its own
            return start
        later = as_moment(clock, "the time", None, _TIME_REMEDY) or Moment(0)
        if later.day or later.seconds > DAY:  # it has a date of its own
            return later
        is_fraction = not later.is_clock and later.seconds < 1  # as a spreadsheet keeps a clock
        if not (later.is_clock or is_fraction):
            raise RecordError("not a time", f"the time {shown(clock)} is no clock; write it as 13:45{_TIME_REMEDY}")
        seconds = later.seconds * (DAY if is_fraction else 1)
        return start._replace(seconds=start.seconds + seconds / (DAY if is_sheet_day else 1))

    def _check_columns(self, first: Message) -> None:
        """A JSON record may leave out an empty field, so a column that is missing shows only at the end."""
        reader, columns = self._reader, self._columns
        for role, name in ({"text": "text"} | given_columns(self._config)).items():
            if role not in columns:
                where = f"{reader.file.name}, {reader.unit} {first.line}"
                raise InputError(f"{where}: there is no column {shown(name)}. Check {flag(role + '_column')}.")
        if "reply" in columns and "id" not in columns:
            raise InputError(
                f"{reader.file.name}, {reader.unit} {first.line}: {columns['reply']!r} names messages, but no column "
                "is known to hold their ids. Pass --id-column, or --reply-column ''."
            )

    def _tell_of_columns(self, rows: list[MessageRow]) -> None:
        columns, first_time = self._columns, rows[0].message.time
        inform(self._reader, "columns: " + ", ".join(f"{role} = {name!r}" for role, name in columns.items()) + ".")
        unused = [key for keys in self._choices for key in keys if key.strip() not in columns.values()]
        # A chosen column that has no links, or only one time, is in doubt too.
        suspects = {
            "reply": [] if any(row.message.parents for row in rows) else unused,
            "conversation": list(self._dividing),
            "time": [] if any(row.message.time != first_time for row in rows) else unused,
        }
        for role, keys in suspects.items():
            key = next((key for key in keys if looks_like(role, key)), None)
            if key is not None and setting_of(self._config, role) is None:
                warn(self._reader, doubt(role, key.strip(), columns.get(role)))


def _addressee(value: Any) -> str | None:
    """A message to several people is for nobody in particular."""
    return None if isinstance(value, list | dict | bool) else as_speaker(value, "the addressee")
