"""What a format must do."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from turnloom._core.columns import Batch, Column, check_are_tensors, padded_shape, tensor_columns
from turnloom.errors import SettingsError

# What finds one block of a shard: the file's own index, offsets in the manifest, or mapping a local file.
BlocksBy: TypeAlias = Literal["index", "offsets", "mapping"] | None

_TEXT_BYTES = 512  # a guess, used only to size batches and shards
_BLOCK_BYTES = 16 << 20


class StoredBlock(NamedTuple):
    number: int  # in its shard
    rows: range
    offsets: range  # empty unless the manifest has them

    def bytes_in(self, source: IO[bytes]) -> bytes:
        source.seek(self.offsets.start)
        return source.read(len(self.offsets))


class Format:
    """The files of one split. `widths` is the longest that each ragged dimension gets in it."""

    suffix: ClassVar[str]
    is_table: ClassVar[bool] = False  # holds text and ragged rows, and opens with stock `datasets`
    blocks_by: ClassVar[BlocksBy] = None
    shard_bytes: ClassVar[int | None] = 256 << 20  # by default. With None, a split is one file.

    def __init__(self, columns: Sequence[Column], widths: Mapping[str, int]) -> None:
        self.columns = list(columns) if self.is_table else tensor_columns(columns)
        self.widths = widths

    @classmethod
    def check_holds(cls, columns: Sequence[Column]) -> None:
        if not cls(columns, {}).columns:
            raise SettingsError(
                "These rows are only text, which this format cannot hold. Use --format parquet or jsonl."
            )
        if not cls.is_table:
            check_are_tensors(columns, "Cast it, or use --format parquet.")

    @classmethod
    def check_installed(cls) -> None:
        """Fail before any work if a library that the format needs is missing."""

    def path(self, split: str, shard: int, shards: int) -> str:
        return f"data/{split}-{shard:05d}-of-{shards:05d}.{self.suffix}"

    def convert(self, batch: Batch) -> Any:
        """The part of writing that can run on many threads. Its results go to `write` in order."""
        raise NotImplementedError

    def write(self, sink: IO[bytes], pieces: Iterable[Any], rows: int) -> None:
        raise NotImplementedError

    def read(self, source: IO[bytes]) -> Iterator[Batch]:
        """The rows of a shard, checked against the columns. A damaged shard raises ValueError or a library's error."""
        raise NotImplementedError

    def read_block(self, source: IO[bytes], block: StoredBlock) -> Batch:
        """The same for one block, without reading the others."""
        raise NotImplementedError

    def stored_columns(self) -> list[Column]:
        """The columns as `read` gives them: padded, unless the format keeps rows ragged."""
        if self.is_table:
            return self.columns
        return [replace(column, shape=padded_shape(column, self.widths)) for column in self.columns]

    @property
    def block_rows(self) -> int:
        """Rows that are converted and written at a time."""
        return min(max(_BLOCK_BYTES // self.row_bytes, 1), 8192)

    @property
    def row_bytes(self) -> int:
        sizes = (
            _TEXT_BYTES if column.is_text else self._value_bytes(column) * math.prod(padded_shape(column, self.widths))
            for column in self.columns
        )
        return max(sum(sizes), 1)

    def _value_bytes(self, column: Column) -> int:
        return np.dtype(column.dtype).itemsize
