"""A dataset that is already loaded, where a corpus expects a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa

from turnloom._io.files import File
from turnloom._io.permissions import OPEN
from turnloom.errors import InputError


@dataclass(frozen=True)
class LoadedRows(File):
    """`rows` is a `Dataset` or an `IterableDataset`, and `fingerprint` stands for its content."""

    rows: Any = field(default=None, repr=False, compare=False)
    fingerprint: str = ""
    openness: int = OPEN  # the permission bits that its own files allow

    def batches(self) -> Iterator[pa.RecordBatch]:
        features = self.rows.features
        for table in self.rows.with_format("arrow").iter(1_000):
            described = table.replace_schema_metadata(features.arrow_schema.metadata) if features else table
            yield from described.combine_chunks().to_batches()

    def open_stored(self) -> IO[bytes]:
        raise InputError(f"{self.name} is a table, and this corpus reads only its own files. Pass those.")

    def is_archive(self) -> bool:
        return False
