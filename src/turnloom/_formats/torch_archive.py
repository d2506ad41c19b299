"""What `torch.save` writes for a dict of tensors, a piece at a time and without importing torch.

It is a zip file with no compression: a pickle that names each tensor's storage, and a member with the bytes of each.
"""

import math
import pickle
import struct
import sys
import zipfile
from collections.abc import Iterable, Mapping
from typing import IO, NamedTuple

from turnloom._core.ragged import Array

_STORAGES = {"int64": "LongStorage", "float32": "FloatStorage"}
_ALIGNMENT = 64  # of a storage in the file, so that `torch.load` can map it
_WIDENED = 1 << 16  # values at a time, which stay in the processor's cache until they are written
_HEADER = 30 + 20 + 4  # a member's own, its 64-bit sizes, and the tag and length of its padding


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    pieces: Iterable[Array]


def write_tensors(sink: IO[bytes], tensors: Mapping[str, Tensor]) -> None:
    records = {"data.pkl": _pickled(tensors), "byteorder": sys.byteorder.encode(), "version": b"3\n"}
    with zipfile.ZipFile(sink, "w") as archive:
        for name, content in records.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)
        for key, tensor in enumerate(tensors.values()):
            member = zipfile.ZipInfo(f"archive/data/{key}")
            padding = -(sink.tell() + _HEADER + len(member.filename)) % _ALIGNMENT
            member.extra = struct.pack(f"<2sH{padding}x", b"FB", padding)
            with archive.open(member, "w", force_zip64=True) as storage:
                for values in (piece.reshape(-1) for piece in tensor.pieces):
                    for start in range(0, len(values), _WIDENED):
                        storage.write(values[start : start + _WIDENED].astype(tensor.dtype).view("uint8").data)


def _pickled(tensors: Mapping[str, Tensor]) -> bytes:
    """By hand, since `pickle` would import the functions that it names."""
    parts = [pickle.PROTO, b"\x02", pickle.EMPTY_DICT]
    for key, (name, (dtype, shape, _)) in enumerate(tensors.items()):
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        storage = _tuple(
            _plain("storage"), _named("torch", _STORAGES[dtype]), _plain(str(key), "cpu", math.prod(shape))
        )
        hooks = _named("collections", "OrderedDict") + _tuple() + pickle.REDUCE
        arguments = _tuple(storage, pickle.BINPERSID, _plain(0, shape, strides, False), hooks)
        parts += [_plain(name), _named("torch._utils", "_rebuild_tensor_v2"), arguments, pickle.REDUCE, pickle.SETITEM]
    return b"".join([*parts, pickle.STOP])


def _plain(*values: object) -> bytes:
    return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)


def _named(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return b"".join([pickle.MARK, *items, pickle.TUPLE])
