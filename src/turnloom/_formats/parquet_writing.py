"""Parquet for columns of numbers whose rows all have one shape.

Arrow's writer spends most of its time on two nesting levels for every value. Here they are the same in each row.
Each column of a row group is one page. Only the encodings that every reader knows are used.
"""

import base64
import importlib.metadata
import math
from collections.abc import Iterable, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Column
from turnloom._core.hashing import digest
from turnloom._core.ragged import Array
from turnloom._formats.thrift import Byte, Fields, Long, Struct, encoded, varint

# The structs and enums of `parquet.thrift`.
_FileMetaData = Fields(version=1, schema=2, num_rows=3, row_groups=4, key_value_metadata=5, created_by=6)
_KeyValue = Fields(key=1, value=2)
_SchemaElement = Fields(type=1, repetition_type=3, name=4, num_children=5, converted_type=6, logicalType=10)
_LogicalType = Fields(LIST=3, INTEGER=10)
_IntType = Fields(bitWidth=1, isSigned=2)
_RowGroup = Fields(columns=1, total_byte_size=2, num_rows=3)
_ColumnChunk = Fields(file_offset=2, meta_data=3)
_ColumnMetaData = Fields(
    type=1,
    encodings=2,
    path_in_schema=3,
    codec=4,
    num_values=5,
    total_uncompressed_size=6,
    total_compressed_size=7,
    data_page_offset=9,
    dictionary_page_offset=11,
)
_PageHeader = Fields(
    type=1, uncompressed_page_size=2, compressed_page_size=3, data_page_header=5, dictionary_page_header=7
)
_DataPageHeader = Fields(num_values=1, encoding=2, definition_level_encoding=3, repetition_level_encoding=4)
_DictionaryPageHeader = Fields(num_values=1, encoding=2)
_TYPES = {"int8": 1, "int16": 1, "int32": 1, "int64": 2, "float32": 4}
_NARROW = {"int8": 15, "int16": 16}  # stored as int32, and marked by this ConvertedType
_OPTIONAL, _REPEATED, _LIST, _ZSTD = 1, 2, 3, 6
_PLAIN, _PLAIN_DICTIONARY, _RLE = 0, 2, 3
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2

_MAGIC = b"PAR1"


class Page(NamedTuple):
    header: bytes
    packed: pa.Buffer
    plain_size: int

    @property
    def stored_size(self) -> int:
        return len(self.header) + int(self.packed.size)


class Chunk(NamedTuple):
    """One column of a row group: its page of data, after that of its dictionary if it has one."""

    pages: list[Page]
    shape: tuple[int, ...]

    @property
    def plain_size(self) -> int:
        return sum(len(page.header) + page.plain_size for page in self.pages)


def is_plain(column: Column) -> bool:
    return not (column.is_text or column.width_name) and 0 not in column.shape


def chunk_of(values: Array) -> Chunk:
    """Parquet has no plain bytes. As indices into a dictionary of themselves, they need not be widened to 32 bits."""
    levels, flat = _levels(values.shape), values.reshape(-1)
    if values.dtype != np.int8:
        wide = flat.astype(np.int32) if values.itemsize < 4 else flat
        return Chunk([_data_page([levels, wide.view(np.uint8)], flat.size, _PLAIN)], values.shape)
    indices, groups = flat.view(np.uint8), -(-flat.size // 8)
    entries = np.arange(int(indices.max()) + 1).astype(np.int8).astype(np.int32)
    about = _DictionaryPageHeader(num_values=len(entries), encoding=_PLAIN_DICTIONARY)
    dictionary = _page([entries.view(np.uint8)], type=_DICTIONARY_PAGE, dictionary_page_header=about)
    run = bytes([8]) + varint(groups << 1 | 1)  # the bits of an index, and one bit-packed run of groups of eight
    data = _data_page([levels + run, indices, bytes(8 * groups - flat.size)], flat.size, _PLAIN_DICTIONARY)
    return Chunk([dictionary, data], values.shape)


def _data_page(parts: list[bytes | Array], values: int, encoding: int) -> Page:
    about = _DataPageHeader(
        num_values=values, encoding=encoding, definition_level_encoding=_RLE, repetition_level_encoding=_RLE
    )
    return _page(parts, type=_DATA_PAGE, data_page_header=about)


def _page(parts: list[bytes | Array], **header: int | Struct) -> Page:
    plain = np.concatenate([np.frombuffer(part, np.uint8) if isinstance(part, bytes) else part for part in parts])
    packed = pa.compress(plain, "zstd")
    sizes = {"uncompressed_page_size": len(plain), "compressed_page_size": packed.size}
    return Page(encoded(_PageHeader(**header, **sizes)), packed, len(plain))


def write_chunks(sink: IO[bytes], columns: Sequence[Column], schema: pa.Schema, groups: Iterable[list[Chunk]]) -> None:
    offset, rows, described = sink.write(_MAGIC), 0, list[Struct]()
    for chunks in groups:
        entries = []
        for column, chunk in zip(columns, chunks, strict=True):
            entries.append(_chunk_entry(column, chunk, offset))
            offset += sum(sink.write(page.header) + sink.write(memoryview(page.packed)) for page in chunk.pages)
        size, count = sum(chunk.plain_size for chunk in chunks), chunks[0].shape[0]
        described.append(_RowGroup(columns=entries, total_byte_size=Long(size), num_rows=Long(count)))
        rows += count
    root = _SchemaElement(name="schema", num_children=len(columns))
    notes = {**schema.metadata, b"ARROW:schema": base64.b64encode(schema.serialize())}
    version = importlib.metadata.version("turnloom")
    footer = encoded(
        _FileMetaData(
            version=1,
            schema=[root, *(element for column in columns for element in _elements(column))],
            num_rows=Long(rows),
            row_groups=described,
            key_value_metadata=[_KeyValue(key=key.decode(), value=value.decode()) for key, value in notes.items()],
            created_by=f"turnloom version {version} (build {digest(version)})",  # in the form that readers parse
        )
    )
    sink.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _levels(shape: tuple[int, ...]) -> bytes:
    """As runs of a count and a level. Repetition is the depth at which a new item starts: 0 for a row.

    Definition says that nothing is null. Each depth adds two to it, for an optional list and its repeated item.
    """

    def run(count: int, level: int) -> bytes:
        return varint(count << 1) + bytes([level]) if count else b""

    rows, *widths = shape
    later = b""  # the repetition of all values of an item but its first
    for depth, width in reversed(list(enumerate(widths, 1))):
        later += (run(1, depth) + later) * (width - 1) if later else run(width - 1, depth)
    definition = run(math.prod(shape), 2 * len(widths) + 1)
    streams = [(run(1, 0) + later) * rows, definition] if widths else [definition]
    return b"".join(len(stream).to_bytes(4, "little") + stream for stream in streams)


def _path(column: Column) -> list[str]:
    return [column.name, *["list", "element"] * len(column.shape)]


def _elements(column: Column) -> list[Struct]:
    leaf = _SchemaElement(type=_TYPES[column.dtype], repetition_type=_OPTIONAL, name=_path(column)[-1])
    if column.dtype in _NARROW:
        integer = _IntType(bitWidth=Byte(8 * np.dtype(column.dtype).itemsize), isSigned=True)
        leaf |= _SchemaElement(converted_type=_NARROW[column.dtype], logicalType=_LogicalType(INTEGER=integer))
    return [*(element for name in _path(column)[:-1:2] for element in _list(name)), leaf]


def _list(name: str) -> list[Struct]:
    marks: dict[str, int | Struct] = {"converted_type": _LIST, "logicalType": _LogicalType(LIST={})}
    outer = _SchemaElement(repetition_type=_OPTIONAL, name=name, num_children=1, **marks)
    return [outer, _SchemaElement(repetition_type=_REPEATED, name="list", num_children=1)]


def _chunk_entry(column: Column, chunk: Chunk, offset: int) -> Struct:
    size, has_dictionary = sum(page.stored_size for page in chunk.pages), len(chunk.pages) > 1
    about = _ColumnMetaData(
        type=_TYPES[column.dtype],
        encodings=[_RLE, _PLAIN_DICTIONARY if has_dictionary else _PLAIN],
        path_in_schema=_path(column),
        codec=_ZSTD,
        num_values=Long(math.prod(chunk.shape)),
        total_uncompressed_size=Long(chunk.plain_size),
        total_compressed_size=Long(size),
        data_page_offset=Long(offset + size - chunk.pages[-1].stored_size),
        **({"dictionary_page_offset": Long(offset)} if has_dictionary else {}),
    )
    return _ColumnChunk(file_offset=Long(0), meta_data=about)
