"""Arrow and Parquet, with the schema that stock `datasets` reads."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO, Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from turnloom._core.columns import Batch, features_of, from_table, to_table
from turnloom._formats.base import BlocksBy, Format, StoredBlock
from turnloom._formats.parquet_writing import chunk_of, is_plain, write_chunks

_READ_ROWS = 1024


class Arrow(Format):
    suffix = "arrow"
    is_table = True
    blocks_by: ClassVar[BlocksBy] = "offsets"

    @cached_property
    def schema(self) -> pa.Schema:
        return features_of(self.columns).arrow_schema

    def convert(self, batch: Batch) -> pa.Table:
        return to_table(self.columns, batch, self.schema)

    def write(self, sink: IO[bytes], pieces: Iterable[pa.Table], rows: int) -> None:
        with pa.ipc.new_stream(sink, self.schema) as writer:
            for table in pieces:
                writer.write_table(table)

    def read(self, source: IO[bytes]) -> Iterator[Batch]:
        return (self._checked(pa.Table.from_batches([batch])) for batch in self._batches(source))

    def read_block(self, source: IO[bytes], block: StoredBlock) -> Batch:
        messages = pa.MessageReader.open_stream(block.bytes_in(source))  # the first block begins with the schema
        batches = [pa.ipc.read_record_batch(message, self.schema) for message in messages if message.type != "schema"]
        return self._checked(pa.Table.from_batches(batches))

    def _checked(self, table: pa.Table) -> Batch:
        table.validate(full=True)
        return from_table(self.columns, table)

    def _batches(self, source: IO[bytes]) -> Iterable[pa.RecordBatch]:
        return pa.ipc.open_stream(source)  # type: ignore[no-any-return]


class Parquet(Arrow):
    suffix = "parquet"
    blocks_by = "index"

    @cached_property
    def _is_plain(self) -> bool:
        return all(map(is_plain, self.columns))

    def convert(self, batch: Batch) -> Any:
        return [chunk_of(batch[column.name]) for column in self.columns] if self._is_plain else super().convert(batch)

    def write(self, sink: IO[bytes], pieces: Iterable[Any], rows: int) -> None:
        if self._is_plain:
            write_chunks(sink, self.columns, self.schema, pieces)
            return
        options = {"use_dictionary": False, "write_statistics": False}  # of token ids, those only cost time
        with pq.ParquetWriter(sink, self.schema, compression="zstd", **options) as writer:
            for table in pieces:
                writer.write_table(table)

    def read_block(self, source: IO[bytes], block: StoredBlock) -> Batch:
        return self._checked(pq.ParquetFile(source, pre_buffer=True).read_row_group(block.number, use_threads=False))

    def _batches(self, source: IO[bytes]) -> Iterable[pa.RecordBatch]:
        return pq.ParquetFile(source).iter_batches(_READ_ROWS, use_threads=False)  # type: ignore[no-any-return]
