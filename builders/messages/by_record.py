"""A table's cells, one record at a time. This reads any table, and names the line of a fault."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.arrow import STRING
from turnloom._core.roles import json_text
from turnloom.builders._base.chat_log import lists_of, texts
from turnloom.builders._readers.chat_values import as_kept
from turnloom.builders._readers.reader import Reader, tally_of
from turnloom.builders._readers.timeline import Moments
from turnloom.builders._readers.values import field, plain_name, shown
from turnloom.builders.conversations.turns import items_of, messages_of
from turnloom.builders.messages.cells import READERS, Cells, moment_of
from turnloom.builders.messages.choosing import (
    DETAILS,
    MessagesConfig,
    choose,
    kept_among,
    spellings_of,
    suspects_among,
)
from turnloom.builders.messages.records import Record
from turnloom.errors import RecordError
from turnloom.processing.conversations.role_names import model_role


class _Places(NamedTuple):
    chosen: dict[str, int]
    suspects: list[int]
    kept: dict[str, int]
    details: list[int]


class RecordCells:
    def __init__(self, reader: Reader, config: MessagesConfig) -> None:
        self._reader, self._config, self._spellings = reader, config, spellings_of(config)
        self._places: dict[tuple[str, ...], _Places] = {}  # JSON records differ in their keys
        self._chosen: dict[str, str] = {}
        self._rows = 0
        self._suspects: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._kept: defaultdict[str, dict[int, str | None]] = defaultdict(dict)

    def read(self, records: Iterator[tuple[int, Any]]) -> Cells | None:
        """None if no record could be read."""
        reader = self._reader
        rows = list(reader.records(records, self._row, reader.unit))
        if not rows:
            return None
        _part_lists(rows)
        columns = {"line": pa.array([row["line"] for row in rows])}
        for part, (read, kind) in READERS.items():
            absent = None if part == "id" else read(None)
            values: list[Any] = [row.get(part, absent) for row in rows]
            if kind == STRING:
                columns[part] = texts(values, tally_of(reader).counts if part == "text" else None)
            else:
                columns[part] = lists_of(values) if part == "reply" else pa.array(values, kind)
        columns |= {name: texts(list(map(own.get, range(len(rows))))) for name, own in self._kept.items()}
        suspects = {key: np.full(len(rows), -1) for key in self._suspects}
        for key, own in self._suspects.items():
            codes: dict[str, int] = {}
            suspects[key][list(own)] = [codes.setdefault(value, len(codes)) for value in own.values()]
        moments, written = Moments.of([row["moment"] for row in rows]), [row["written"] for row in rows]
        keys = [key for own in self._places for key in own]
        return Cells(pa.table(columns), moments, written.__getitem__, self._chosen, keys, suspects)

    def _row(self, record: Record) -> dict[str, Any]:
        places = self._places.get(record.keys) or self._choose(record.keys)
        values = {part: record.value(at) for part, at in places.chosen.items()}
        if isinstance(speaker := values["speaker"], dict):
            values["name"] = field(speaker, "name", "username", "screen_name", default=values.get("name"))
            values["speaker"] = field(speaker, "id", default=values["name"])
        row = {part: reader.read(values[part]) for part, reader in READERS.items() if part in values}
        if "conversation" not in values:
            row["list"] = record.list_number
        moment = moment_of(values.get("time"), values.get("clock"), self._config.time_format)
        for at in places.suspects:
            self._suspects[record.keys[at]][self._rows] = ascii(record.value(at))
        for name, at in places.kept.items():
            self._kept[name][self._rows] = as_kept(record.value(at))
        if places.details:
            role = record.value(places.kept.get("role", places.chosen["speaker"]))
            self._kept["details"][self._rows] = _details(str(role), record, places.details)
        self._rows += 1
        return row | {"line": self._reader.line, "moment": moment, "written": values.get("time")}

    def _choose(self, keys: tuple[str, ...]) -> _Places:
        chosen = choose(keys, self._spellings)
        if "speaker" not in chosen:
            problem = f"{self._config.speaker_column or 'speaker'} is missing from {shown(keys)}"
            raise RecordError("missing field", f"{problem}; name the columns with --speaker-column and --id-column")
        details = [at for at, key in enumerate(keys) if plain_name(key) in DETAILS]
        self._places[keys] = _Places(chosen, suspects_among(keys, chosen), kept_among(keys, self._config), details)
        self._chosen = {part: keys[at].strip() for part, at in chosen.items()} | self._chosen
        return self._places[keys]


def _part_lists(rows: list[dict[str, Any]]) -> None:
    """Each list of a JSON file is a chat, unless replies lead from one to another, as between the pages of a dump."""
    listed = [row for row in rows if "list" in row]
    ids = {(row["list"], row.get("id")) for row in listed}
    anywhere = {id for _, id in ids}
    are_pages = any(own in anywhere and (row["list"], own) not in ids for row in listed for own in row.get("reply", ()))
    are_several = len({number for number, _ in ids}) > 1
    for row in listed:
        if "id" not in row or (are_several and not are_pages):
            row["conversation"] = str(row["list"])


def _details(role: str, record: Record, places: list[int]) -> str | None:
    """As the same message has them in a file of conversations."""
    if model_role(role) not in ("assistant", "tool"):
        return None
    given = {record.keys[at]: record.value(at) for at in places if record.value(at) not in (None, "", "[]")}
    [message] = messages_of(items_of([{"role": role, "content": ""} | given]))
    own = {key: value for key, value in message.items() if key not in ("role", "content")}
    return json_text(own) if own else None
