"""The rows of a Parquet or Arrow file, or of a dataset that is already loaded."""

import contextlib
from collections.abc import Generator, Iterator
from typing import IO, Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from turnloom._core.json_columns import decoded, stored_type, without_nulls
from turnloom._core.ragged import Array, Ragged, is_list, numbers, offsets_of
from turnloom._io.files import File, check_growth, reading
from turnloom._io.loaded import LoadedRows
from turnloom._io.text import RECORD_LIMIT, too_large
from turnloom.builders._readers.message_columns import USUAL
from turnloom.builders._readers.values import plain_name

_PARQUET, _ARROW_STREAM = b"PAR1", b"\xff\xff\xff\xff"
_VALUE_BYTES = 8  # what any value takes at least, once Python holds it
_REMEDY = "convert it to JSON lines"


def is_columnar(file: File) -> bool:
    if isinstance(file, LoadedRows):
        return True
    with file.open() as stream:
        return stream.peek(4).startswith((_PARQUET, _ARROW_STREAM))


def columnar_rows(file: File, is_a_look: bool = False) -> Generator[dict[str, Any], None, None]:
    """As the JSON that they were made from has them."""
    for batch in columnar_batches(file, is_a_look):
        columns = [_values(column) for column in batch.columns]
        yield from (dict(zip(batch.column_names, row, strict=True)) for row in zip(*columns, strict=True))


def columnar_batches(file: File, is_a_look: bool = False) -> Iterator[pa.RecordBatch]:
    """Where speakers or roles are the numbers of a `ClassLabel`, they get its names."""
    for batch in file.batches() if isinstance(file, LoadedRows) else _stored_batches(file, is_a_look):
        features: dict[str, Any] = {}
        if b"ClassLabel" in (batch.schema.metadata or {}).get(b"huggingface", b""):
            with contextlib.suppress(ValueError, TypeError, KeyError):  # a feature that this `datasets` lacks
                features = datasets.Features.from_arrow_schema(batch.schema)
        names = batch.column_names
        yield pa.record_batch([_named(batch[at], features.get(name), name) for at, name in enumerate(names)], names)


def label_names(values: pa.Array, label: datasets.ClassLabel) -> pa.Array:
    is_known = pc.and_(pc.greater_equal(values, 0), pc.less(values, len(label.names)))
    return pa.array(label.names, pa.string()).take(pc.if_else(is_known, values, None))


def _values(column: pa.Array) -> list[Any]:
    values, kind = column.to_pylist(), column.type
    if stored_type(kind) != kind:
        with contextlib.suppress(ValueError, RecursionError):  # the corpus names the row that holds no JSON
            return [decoded(value, kind) for value in values]
    return list(map(without_nulls, values)) if pa.types.is_nested(kind) else values


def _named(values: pa.Array, feature: Any, name: str) -> pa.Array:
    kind = values.type
    if isinstance(feature, datasets.ClassLabel) and plain_name(name).removesuffix("s") in USUAL["speaker"]:
        return label_names(values, feature)
    if isinstance(feature, dict) and pa.types.is_struct(kind) and kind.num_fields:
        children = zip(values.flatten(), kind.names, strict=True)
        named = [_named(child, feature.get(key), key) for child, key in children]
        return pa.StructArray.from_arrays(named, kind.names, mask=values.is_null())
    if hasattr(feature, "feature") and is_list(kind):
        offsets = offsets_of(numbers(pc.list_value_length(values).fill_null(0)))
        items = _named(values.flatten(), feature.feature, name)
        return pa.LargeListArray.from_arrays(offsets, items, mask=values.is_null())
    return values


@contextlib.contextmanager
def _seekable(file: File, is_a_look: bool) -> Iterator[IO[bytes]]:
    """A look at the first rows is not worth a copy of gigabytes, unless the file cannot be read in place."""
    if is_a_look:
        with reading(file.name), file.open_stored() as stored:
            if stored.read(4) in (_PARQUET, _ARROW_STREAM) and stored.seekable():
                yield stored
                return
    with file.open_copy() as copy:
        yield copy


def _stored_batches(file: File, is_a_look: bool) -> Iterator[pa.RecordBatch]:
    """A few bytes can stand for gigabytes, so each batch is measured before its texts are spelled out."""
    with _seekable(file, is_a_look) as stream:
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
