"""Parquet for columns of numbers that all have one width.

Arrow's writer spends most of its time on two nesting levels for every value. Here they are the same in each row.
The numbers of the fields are those of `parquet.thrift`. Each column of a row group is one page.
"""

import base64
from collections.abc import Iterable, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Column
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, read_only
from turnloom._formats.thrift import Long, Struct, encoded, varint

_MAGIC = b"PAR1"
_TYPES = {"int8": 1, "int16": 1, "int32": 1, "int64": 2, "float32": 4}
_NARROW = {"int8": 15, "int16": 16}  # stored as int32, and marked so
_OPTIONAL, _REPEATED, _LIST, _RLE, _BYTE_STREAM_SPLIT, _ZSTD = 1, 2, 3, 3, 9, 6


class Page(NamedTuple):
    header: bytes
    packed: pa.Buffer
    plain_size: int
    shape: tuple[int, ...]


def is_plain(column: Column) -> bool:
    return not (column.is_text or column.width_name) and len(column.shape) <= 1 and 0 not in column.shape


def page_of(values: Array) -> Page:
    """The levels, and then the first byte of every value, the second of every value, and so on."""
    levels, planes = _levels(values.shape), max(values.itemsize, 4)
    plain = np.empty(len(levels) + planes * values.size, np.uint8)
    plain[: len(levels)] = np.frombuffer(levels, np.uint8)
    _split_bytes(read_only(values.reshape(-1).view(f"i{values.itemsize}")), plain[len(levels) :].reshape(planes, -1))
    packed = pa.compress(plain, "zstd")
    header: Struct = {1: values.size, 2: _BYTE_STREAM_SPLIT, 3: _RLE, 4: _RLE}
    return Page(encoded({1: 0, 2: len(plain), 3: packed.size, 5: header}), packed, len(plain), values.shape)


@kernel
def _split_bytes(values: Array, planes: Array) -> None:
    for number in range(len(planes)):
        plane = planes[number]
        for at in range(len(values)):
            plane[at] = values[at] >> (8 * number)


def write_pages(sink: IO[bytes], columns: Sequence[Column], schema: pa.Schema, groups: Iterable[list[Page]]) -> None:
    offset, rows, described = sink.write(_MAGIC), 0, list[Struct]()
    for pages in groups:
        chunks = []
        for column, page in zip(columns, pages, strict=True):
            chunks.append(_chunk(column, page, offset))
            offset += sink.write(page.header) + sink.write(memoryview(page.packed))
        size = sum(len(page.header) + page.plain_size for page in pages)
        described.append({1: chunks, 2: Long(size), 3: Long(pages[0].shape[0])})
        rows += pages[0].shape[0]
    root: Struct = {4: "schema", 5: len(columns)}
    notes = {**schema.metadata, b"ARROW:schema": base64.b64encode(schema.serialize())}
    footer = encoded(
        {
            1: 2,
            2: [root, *(element for column in columns for element in _elements(column))],
            3: Long(rows),
            4: described,
            5: [{1: key.decode(), 2: value.decode()} for key, value in notes.items()],
            6: "turnloom",
        }
    )
    sink.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _levels(shape: tuple[int, ...]) -> bytes:
    """As runs of a count and a level. Repetition is 0 where a row starts, and definition says that nothing is null."""

    def run(count: int, level: int) -> bytes:
        return varint(count << 1) + bytes([level]) if count else b""

    rows, *width = shape
    streams = [(run(1, 0) + run(width[0] - 1, 1)) * rows, run(rows * width[0], 3)] if width else [run(rows, 1)]
    return b"".join(len(stream).to_bytes(4, "little") + stream for stream in streams)


def _path(column: Column) -> list[str]:
    return [column.name, *["list", "element"] * len(column.shape)]


def _elements(column: Column) -> list[Struct]:
    leaf: Struct = {1: _TYPES[column.dtype], 3: _OPTIONAL, 4: _path(column)[-1]}
    if column.dtype in _NARROW:
        leaf[6] = _NARROW[column.dtype]
    lists: list[Struct] = [{3: _OPTIONAL, 4: column.name, 5: 1, 6: _LIST}, {3: _REPEATED, 4: "list", 5: 1}]
    return [*lists * len(column.shape), leaf]


def _chunk(column: Column, page: Page, offset: int) -> Struct:
    about: Struct = {
        1: _TYPES[column.dtype],
        2: [_RLE, _BYTE_STREAM_SPLIT],
        3: _path(column),
        4: _ZSTD,
        5: Long(np.prod(page.shape)),
        6: Long(len(page.header) + page.plain_size),
        7: Long(len(page.header) + page.packed.size),
        9: Long(offset),
    }
    return {2: Long(0), 3: about}
