"""JSON lines. Rows of messages are written as OpenAI's fine-tuning takes them, in the files that MLX looks for."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa

from turnloom._core.columns import Batch, Column, features_of, from_table, to_table
from turnloom._core.json_columns import decoded, stored_schema
from turnloom._core.roles import json_text
from turnloom._formats.base import Format, StoredBlock
from turnloom._formats.trainers import as_example
from turnloom.errors import SettingsError

_READ_ROWS = 1024
_OPTIONAL = {"tools": "[]", "chat_template_kwargs": "{}"}  # OpenAI refuses them where they are empty


class JsonLines(Format):
    suffix = "jsonl"
    is_table = True
    blocks_by = "offsets"
    shard_bytes = None

    @classmethod
    def check_holds(cls, columns: Sequence[Column]) -> None:
        for field in features_of(columns).arrow_schema:
            if _is_beyond_json(field.type):
                raise SettingsError(f"JSON has no type for the column {field.name}. Cast it, or use --format parquet.")

    def path(self, split: str, shard: int, shards: int) -> str:
        name = "valid" if split == "validation" else f"split-{split}" if split in ("valid", "skipped") else split
        return f"{name}.{self.suffix}" if shards == 1 else super().path(split, shard, shards)

    @property
    def turn_columns(self) -> list[str]:
        """Those that make up a row's conversation, if it is one."""
        found = [column.name for column in self.columns if column.dtype in ("messages", "objects")]
        return next((names for names in (["messages"], ["prompt", "completion"]) if set(names) <= set(found)), [])

    def convert(self, batch: Batch) -> bytes:
        schema, names = features_of(self.columns).arrow_schema, self.turn_columns
        lines = []
        for values in to_table(self.columns, batch, schema).to_pylist():
            row = {field.name: decoded(values[field.name], field.type) for field in schema}
            if names:
                example = as_example(*[row.pop(name) for name in names])
                row = {"messages": example} | {name: own for name, own in row.items() if own or name not in _OPTIONAL}
            lines.append(json_text(row) + "\n")
        return "".join(lines).encode()

    def write(self, sink: IO[bytes], pieces: Iterable[bytes], rows: int) -> None:
        for piece in pieces:
            sink.write(piece)

    def read(self, source: IO[bytes]) -> Iterator[Batch]:
        while lines := list(itertools.islice(source, _READ_ROWS)):
            yield self._parsed(lines)

    def read_block(self, source: IO[bytes], block: StoredBlock) -> Batch:
        return self._parsed(block.bytes_in(source).splitlines())

    def _parsed(self, lines: list[bytes]) -> Batch:
        rows, schema = list(map(json.loads, lines)), features_of(self.columns).arrow_schema
        for row in rows if len(self.turn_columns) == 2 else ():
            *row["prompt"], last = row.pop("messages")
            row["completion"] = [last]
        columns = {
            field.name: [
                _stored(row.get(field.name, json.loads(_OPTIONAL.get(field.name, "null"))), field.type) for row in rows
            ]
            for field in schema
        }
        return from_table(self.columns, pa.table(columns, stored_schema(schema)).cast(schema))


def _stored(value: Any, kind: pa.DataType) -> Any:
    """The reverse of `decoded`, for the types that a column can have."""
    if isinstance(kind, pa.JsonType):
        return json_text(value)
    return [json_text(item) for item in value] if kind == pa.list_(pa.json_()) else value


def _is_beyond_json(kind: pa.DataType) -> bool:
    if kind.num_fields:
        return any(_is_beyond_json(kind.field(at).type) for at in range(kind.num_fields))
    return pa.types.is_temporal(kind) or pa.types.is_decimal(kind) or "binary" in str(kind)
