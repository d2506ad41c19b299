"""`.pt` shards: a dict of column name to tensor."""

import contextlib
import importlib.util
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from turnloom._core.columns import Batch, Column, conform, model_dtype, padded, padded_shape
from turnloom._core.ragged import Array
from turnloom._formats.base import Format, StoredBlock
from turnloom._formats.torch_archive import Tensor, write_tensors
from turnloom.errors import SettingsError

_READ_ROWS = 1024
_HELD_BYTES = 300 << 20  # a little over a default shard


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise SettingsError('This needs PyTorch. Install it with `pip install torch`, or `pip install ".[torch]"`.')


class Torch(Format):
    suffix = "pt"
    blocks_by = "mapping"

    @classmethod
    def check_installed(cls) -> None:
        require_torch()

    def convert(self, batch: Batch) -> dict[str, Array]:
        return padded(self.columns, batch, self.widths)

    def write(self, sink: IO[bytes], pieces: Iterable[dict[str, Array]], rows: int) -> None:
        """A tensor is stored whole, so its rows wait in their own narrow type: on disk, if the shard is a large one."""
        with contextlib.ExitStack() as files:
            if rows * self.row_bytes > _HELD_BYTES:
                values = self._spooled(pieces, files)
            else:
                held = list(pieces)
                values = [[piece[column.name] for piece in held] for column in self.columns]
            tensors = {
                column.name: Tensor(model_dtype(column), (rows, *padded_shape(column, self.widths)), own)
                for column, own in zip(self.columns, values, strict=True)
            }
            write_tensors(sink, tensors)

    def _spooled(self, pieces: Iterable[dict[str, Array]], files: contextlib.ExitStack) -> list[Iterable[Array]]:
        spools = [(files.enter_context(tempfile.TemporaryFile()), column) for column in self.columns]  # noqa: SIM115
        for piece in pieces:
            for spool, column in spools:
                spool.write(piece[column.name].astype(column.dtype, copy=False).reshape(-1).data)
        return [_read_back(spool, column) for spool, column in spools]

    def read(self, source: IO[bytes]) -> Iterator[Batch]:
        import torch

        tensors: Any = torch.load(source, weights_only=True)
        rows = max(len(tensors[column.name]) for column in self.columns)
        for start in range(0, rows, _READ_ROWS):
            yield self._rows(tensors, range(start, min(start + _READ_ROWS, rows)))

    def read_block(self, source: IO[bytes], block: StoredBlock) -> Batch:
        import torch

        return self._rows(torch.load(source.name, weights_only=True, mmap=True), block.rows)

    def _rows(self, tensors: Any, rows: range) -> Batch:
        return {
            column.name: conform(column, tensors[column.name][rows.start : rows.stop].numpy(), len(rows))
            for column in self.stored_columns()
        }

    def _value_bytes(self, column: Column) -> int:
        return np.dtype(model_dtype(column)).itemsize


def _read_back(spool: IO[bytes], column: Column) -> Iterator[Array]:
    spool.seek(0)
    while block := spool.read(1 << 18):
        yield np.frombuffer(block, column.dtype)
