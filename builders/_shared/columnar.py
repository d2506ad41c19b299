"""The rows of a Parquet or Arrow file."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from turnloom._io.files import File, reading

_PARQUET, _ARROW_STREAM = b"PAR1", b"\xff\xff\xff\xff"


def is_columnar(file: File) -> bool:
    with file.open() as stream:
        return stream.peek(4).startswith((_PARQUET, _ARROW_STREAM))


def column_names(file: File) -> list[str]:
    """Of a file that `is_columnar`. Only a Parquet file that cannot be read in place is copied."""
    with file.open() as stream:
        if stream.peek(4).startswith(_ARROW_STREAM):
            return list(pa.ipc.open_stream(stream).schema.names)
    with reading(file.name), file.open_stored() as stored:
        if stored.read(4) == _PARQUET and stored.seekable():
            return list(pq.read_schema(stored).names)
    with file.open_copy() as copy:
        return list(pq.read_schema(copy).names)


def columnar_rows(file: File) -> Iterator[dict[str, Any]]:
    with file.open_copy() as stream:
        is_parquet = stream.read(4) == _PARQUET
        stream.seek(0)
        for batch in pq.ParquetFile(stream).iter_batches(1_000) if is_parquet else pa.ipc.open_stream(stream):
            yield from batch.to_pylist()
