"""The rows of a Parquet or Arrow file."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from turnloom._core.ragged import Array, Ragged, is_list, numbers
from turnloom._io.files import File, check_growth, reading
from turnloom._io.text import RECORD_LIMIT, too_large

_PARQUET, _ARROW_STREAM = b"PAR1", b"\xff\xff\xff\xff"
_VALUE_BYTES = 8  # what any value takes at least, once Python holds it
_REMEDY = "convert it to JSON lines"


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
    return (row for batch in columnar_batches(file) for row in batch.to_pylist())


def columnar_batches(file: File) -> Iterator[pa.RecordBatch]:
    """A few bytes can stand for gigabytes, so each batch is measured before its texts are spelled out."""
    with file.open_copy() as stream:
        size, rows, unpacked = stream.seek(0, 2), 0, 0
        stream.seek(0)
        is_parquet = stream.read(4) == _PARQUET
        stream.seek(0)
        for batch in _parquet_batches(file, stream, size) if is_parquet else pa.ipc.open_stream(stream):
            sizes = sum(map(_unpacked_bytes, batch.columns), np.zeros(len(batch), np.int64))
            if sizes.max(initial=0) > RECORD_LIMIT:
                raise too_large(file, rows + 1 + int(np.argmax(sizes > RECORD_LIMIT)), "row")
            rows, unpacked = rows + len(batch), unpacked + int(sizes.sum())
            check_growth(file.name, size, unpacked, _REMEDY)
            yield batch


def _parquet_batches(file: File, stream: IO[bytes], size: int) -> Iterator[pa.RecordBatch]:
    """With the texts that are stored in a dictionary left in it."""
    footer = pq.read_metadata(stream)
    groups = [list(map(footer.row_group(at).column, range(footer.num_columns))) for at in range(footer.num_row_groups)]
    stated = (max(own.total_uncompressed_size, _VALUE_BYTES * own.num_values) for group in groups for own in group)
    check_growth(file.name, size, sum(stated), _REMEDY)
    for number, chunks in enumerate(groups):
        coded = [own.path_in_schema for own in chunks if own.has_dictionary_page and own.physical_type == "BYTE_ARRAY"]
        reader = pq.ParquetFile(stream, metadata=footer, read_dictionary=coded)
        yield from reader.iter_batches(1_000, [number])


def _unpacked_bytes(values: pa.Array) -> Array:
    """Of each value."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return _unpacked_bytes(values.storage)
    if pa.types.is_dictionary(kind):
        return np.append(_unpacked_bytes(values.dictionary), 0)[numbers(values.indices.cast(pa.int64()).fill_null(-1))]
    if pa.types.is_struct(kind):
        return sum(map(_unpacked_bytes, values.flatten()), np.zeros(len(values), np.int64))
    if is_list(kind):
        items = _unpacked_bytes(values.flatten())
        return Ragged.from_lengths(items, numbers(pc.list_value_length(values).fill_null(0))).sums(items)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return numbers(pc.binary_length(values).fill_null(0)).astype(np.int64)
    return np.full(len(values), _VALUE_BYTES)
