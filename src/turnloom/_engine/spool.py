"""Many small tables as one with contiguous columns, built on disk so that memory does not grow with the rows.

Arrow's `take` joins a column's chunks on every call, so random access needs them joined once.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from turnloom._core.ragged import Array, Ragged, bytes_of, is_list, is_text, nest, numbers, one_chunk, texts_of, unnest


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
    """One level of a column: its values or offsets in a file, and the levels below."""

    def __init__(self, kind: pa.DataType, paths: Iterator[Path]) -> None:
        self.kind, self.path, self.size = kind, next(paths), 0
        self.is_text = is_text(kind)
        inner = [pa.uint8()] if self.is_text else [kind.field(index).type for index in range(kind.num_fields)]
        self.children = [_Level(child, paths) for child in inner]
        self.has_offsets = self.is_text or (is_list(kind) and not pa.types.is_fixed_size_list(kind))
        self._write(np.zeros(int(self.has_offsets), np.int64))

    def append(self, array: pa.Array) -> None:
        if array.null_count:
            raise ValueError("A recipe's `encode` must not return missing values.")
        if self.is_text:
            text = bytes_of(array)
            self._append_lists(pa.array(text.values), text.offsets)
        elif self.has_offsets:
            self._append_lists(*unnest(array))
        elif pa.types.is_struct(self.kind):
            for child, values in zip(self.children, array.flatten(), strict=True):
                child.append(values)
        elif self.children:
            self.children[0].append(array.flatten())
        else:
            self._write(numbers(array))
        self.size += len(array)

    def finish(self) -> pa.Array:
        children = [child.finish() for child in self.children]
        with pa.memory_map(str(self.path)) as file:
            stored = file.read_buffer()
        if self.is_text:
            return texts_of(Ragged(numbers(children[0]), np.frombuffer(stored, np.int64)))
        if self.has_offsets:
            return nest(children[0], np.frombuffer(stored, np.int64))
        if pa.types.is_struct(self.kind):
            return pa.StructArray.from_arrays(children, [field.name for field in self.kind])
        if children:
            return pa.FixedSizeListArray.from_arrays(children[0], self.kind.list_size)
        return pa.array(np.frombuffer(stored, self.kind.to_pandas_dtype()))

    def _append_lists(self, items: pa.Array, offsets: Array) -> None:
        self._write(offsets[1:] + self.children[0].size)
        self.children[0].append(items)

    def _write(self, values: Array) -> None:
        with self.path.open("ab") as file:
            file.write(np.ascontiguousarray(values).data)
