"""TFRecord files of fixed-length features, written and read without TensorFlow."""

import gzip
import io
import math
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import IO, ClassVar, cast

import numpy as np

from turnloom._core.columns import Batch, Column, conform, fixed_dimensions, padded, stacked
from turnloom._core.ragged import Array, Ragged, spans
from turnloom._formats.base import BlocksBy, Format, StoredBlock
from turnloom._formats.example_reading import find_payloads, find_records, read_varints
from turnloom._formats.example_writing import BYTES, FLOATS, FOOTER, HEADER, INTEGERS, Feature, encode_examples

_BLOCK = 4 << 20


def _list_kind(column: Column) -> int:
    return BYTES if column.raw else FLOATS if column.dtype == "float32" else INTEGERS


def _name(column: Column) -> Array:
    return np.frombuffer(column.name.encode(), np.uint8)


class TfRecord(Format):
    suffix = "tfrecord"
    blocks_by: ClassVar[BlocksBy] = "offsets"

    def convert(self, batch: Batch) -> Array:
        arrays = padded(self.columns, batch, self.widths)
        return encode_examples(
            [Feature(_name(column), _list_kind(column), arrays[column.name]) for column in self.columns]
        )

    def write(self, sink: IO[bytes], pieces: Iterable[Array], rows: int) -> None:
        sink.writelines(map(attrgetter("data"), pieces))  # a loop would hold a piece while the next is made

    def read(self, source: IO[bytes]) -> Iterator[Batch]:
        held, done = b"", 0
        while block := source.read(_BLOCK):
            data = np.frombuffer(bytearray(held + block), np.uint8)
            offsets = np.empty(len(data) // (HEADER + FOOTER) + 1, np.int64)
            count, is_sound = find_records(data, offsets)
            if not is_sound:
                raise ValueError(f"record {done + count + 1} fails its checksum")
            if count:
                yield self._decode(data, offsets[: count + 1])
            held, done = data[offsets[count] :].tobytes(), done + count
        if held:
            raise ValueError(f"it is cut off in record {done + 1}")

    def read_block(self, source: IO[bytes], block: StoredBlock) -> Batch:
        return stacked(self.stored_columns(), list(self.read(io.BytesIO(block.bytes_in(source)))))

    def _decode(self, data: Array, offsets: Array) -> Batch:
        columns, rows = self.stored_columns(), len(offsets) - 1
        names = Ragged.from_lists([_name(column).tolist() for column in columns])
        found = np.zeros((len(columns), 3, rows), np.int64)
        find_payloads(data, offsets, names.values, names.offsets, found)
        batch = {}
        for column, (kinds, starts, ends) in zip(columns, found, strict=True):
            shape = fixed_dimensions(column)
            size, dtype = math.prod(shape), np.dtype(column.dtype).newbyteorder("<")
            if (kinds != _list_kind(column)).any():
                raise ValueError(f"a record lacks the feature {column.name}")
            if _list_kind(column) == INTEGERS:
                values = np.empty((rows, size), np.int64)
                fits = read_varints(data, starts, ends, values)
            elif fits := bool((ends - starts == size * dtype.itemsize).all()):
                values = data[spans(starts, ends - starts)].view(dtype)
            if not fits:
                raise ValueError(f"the feature {column.name} does not have the shape {shape}")
            batch[column.name] = conform(column, values.reshape(rows, *shape), rows)
        return batch


class GzipTfRecord(TfRecord):
    suffix = "tfrecord.gz"
    blocks_by = None

    def write(self, sink: IO[bytes], pieces: Iterable[Array], rows: int) -> None:
        # No name and no time in the header, so that equal rows give equal bytes.
        with gzip.GzipFile("", "wb", 3, sink, mtime=0) as packed:
            super().write(cast(IO[bytes], packed), pieces, rows)

    def read(self, source: IO[bytes]) -> Iterator[Batch]:
        with gzip.GzipFile("", "rb", fileobj=source) as plain:
            yield from super().read(cast(IO[bytes], plain))
