"""Many small tables as one with contiguous columns, built on disk so that memory does not grow with the rows.

Arrow's `take` joins a column's chunks on every call, so random access needs them joined once.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from turnloom._core.ragged import Array, bytes_of, is_list, is_text, numbers, one_chunk, unnest


class Spool:
    def __init__(self, scratch: Path) -> None:
        self._paths = (scratch / f"spool-{number}" for number in itertools.count())
        self._columns: dict[str, _Level] = {}

    def append(self, table: pa.Table) -> None:
        for field in table.schema:
            if field.name not in self._columns:
                self._columns[field.name] = _Level(field.type, self._paths)
            self._columns[field.name].append(one_chunk(table[field.name]))

    def joined(self) -> pa.Table:
        return pa.table({name: column.finish() for name, column in self._columns.items()})


def read_tables(path: Path) -> Iterator[pa.Table]:
    """Those of a file that `datasets` wrote. It is not mapped, so one is in memory at a time."""
    with pa.OSFile(str(path)) as file:
        for batch in pa.ipc.open_stream(file):
            yield pa.Table.from_batches([batch])


class _Level:
    """One level of a column: its values or offsets in a file, and the levels below. Only kept columns have nulls."""

    def __init__(self, kind: pa.DataType, paths: Iterator[Path]) -> None:
        self.kind, self.path, self.size, self.nulls = kind, next(paths), 0, list[Array]()
        self.is_bytes = is_text(kind) or kind in (pa.binary(), pa.large_binary())
        inner = [pa.uint8()] if self.is_bytes else [kind.field(index).type for index in range(kind.num_fields)]
        self.children = [_Level(child, paths) for child in inner]
        self.has_offsets = self.is_bytes or (is_list(kind) and not pa.types.is_fixed_size_list(kind))
        self._write(np.zeros(int(self.has_offsets), np.int64))

    def append(self, array: pa.Array) -> None:
        if array.null_count:
            self.nulls.append(self.size + np.flatnonzero(numbers(array.is_null())))
        if self.is_bytes:
            text = bytes_of(array.view(pa.large_string()) if self.kind == pa.large_binary() else array)
            self._append_lists(pa.array(text.values), text.offsets)
        elif self.has_offsets:
            self._append_lists(*unnest(array))
        elif pa.types.is_struct(self.kind):
            for child, values in zip(self.children, array.flatten(), strict=True):
                child.append(values)
        elif self.children:
            width = self.kind.list_size
            self.children[0].append(array.values[array.offset * width : (array.offset + len(array)) * width])
        elif self.kind == pa.bool_():
            self._write(numbers(array.fill_null(False)))
        elif self.kind != pa.null() and len(array):
            width = self.kind.byte_width
            self._write(np.frombuffer(array.buffers()[1], np.uint8, len(array) * width, array.offset * width))
        self.size += len(array)

    def finish(self) -> pa.Array:
        if self.kind == pa.null():
            return pa.nulls(self.size)
        children, validity = [child.finish() for child in self.children], None
        with pa.memory_map(str(self.path)) as file:
            stored = file.read_buffer() if file.size() else pa.allocate_buffer(0)
        if self.nulls:
            validity = pa.array(~np.isin(np.arange(self.size), np.concatenate(self.nulls))).buffers()[1]
        if self.is_bytes:
            kind = pa.large_string() if is_text(self.kind) else pa.large_binary()
            return pa.Array.from_buffers(kind, self.size, [validity, stored, children[0].buffers()[1]])
        if self.has_offsets:
            return pa.Array.from_buffers(
                pa.large_list(children[0].type), self.size, [validity, stored], children=children
            )
        if pa.types.is_struct(self.kind):
            kind = pa.struct([(field.name, child.type) for field, child in zip(self.kind, children, strict=True)])
            return pa.Array.from_buffers(kind, self.size, [validity], children=children)
        if children:
            return pa.Array.from_buffers(
                pa.list_(children[0].type, self.kind.list_size), self.size, [validity], children=children
            )
        values = pa.array(np.frombuffer(stored, bool)).buffers()[1] if self.kind == pa.bool_() else stored
        return pa.Array.from_buffers(self.kind, self.size, [validity, values])

    def _append_lists(self, items: pa.Array, offsets: Array) -> None:
        self._write(offsets[1:] + self.children[0].size)
        self.children[0].append(items)

    def _write(self, values: Array) -> None:
        with self.path.open("ab") as file:
            file.write(np.ascontiguousarray(values).data)
