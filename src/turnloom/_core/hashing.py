"""Digests of files, settings, rows and code, from which every cache key is made."""

import functools
import importlib.util
import inspect
import json
import marshal
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from turnloom._core.ragged import bytes_of, is_list, is_text


def digest(*parts: Any) -> str:
    """Of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=repr).encode())


def stream_digest(stream: IO[bytes]) -> str:
    hasher = xxhash.xxh3_128()
    while block := stream.read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()


def rows_digest(batches: Iterable[pa.Table]) -> str:
    """Of the values alone: the same rows give the same digest however they are batched or stored."""
    hashers: dict[str, xxhash.xxh3_128] = {}
    for batch in batches:
        for name in batch.column_names:
            for chunk in batch[name].chunks:
                for path, content in _contents(name, chunk):
                    hashers.setdefault(path, xxhash.xxh3_128()).update(content)
    return digest({path: hasher.hexdigest() for path, hasher in hashers.items()})


def _contents(path: str, array: pa.Array) -> Iterator[tuple[str, Any]]:
    array = array.storage if isinstance(array.type, pa.JsonType) else array
    yield f"{path}?", array.is_null().to_numpy(zero_copy_only=False)
    if is_list(array.type):
        yield f"{path}#", pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        yield from _contents(f"{path}[]", array.flatten())
    elif pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _contents(f"{path}.{field.name}", child)
    elif is_text(array.type):
        text = bytes_of(array)
        yield f"{path}#", text.lengths
        yield path, text.values
    elif pa.types.is_timestamp(array.type):
        yield from _contents(f"{path}:{array.type}", array.cast(pa.int64()))
    elif pa.types.is_boolean(array.type):
        yield path, array.fill_null(False).to_numpy(zero_copy_only=False)
    elif pa.types.is_integer(array.type):
        yield path, array.fill_null(0).to_numpy().astype(np.int64)
    elif pa.types.is_floating(array.type):
        yield path, array.fill_null(0).to_numpy().astype(np.float64)
    else:
        yield path, "".join(f"{value!r}\0" for value in array.to_pylist()).encode()


def code_digest(packages: Iterable[str], cls: type = object) -> str:
    """Of these packages of turnloom, and of the file that defines a user's subclass."""
    libraries = ("builtins", "abc", "datasets", "turnloom")
    users = [_source(base) for base in cls.__mro__ if base.__module__.split(".")[0] not in libraries]
    return digest([_package_digest(package) for package in packages], users)


@functools.cache
def _package_digest(package: str) -> str:
    spec = importlib.util.find_spec(f"turnloom.{package}")
    assert spec is not None
    assert spec.origin is not None
    hasher = xxhash.xxh3_128()
    for path in sorted(path for suffix in ("py", "npz") for path in Path(spec.origin).parent.rglob(f"*.{suffix}")):
        hasher.update(path.read_bytes())
    return hasher.hexdigest()


def _source(cls: type) -> str:
    try:
        return cls.__qualname__ + Path(inspect.getfile(cls)).read_bytes().hex()
    except (OSError, TypeError):  # defined in a notebook or at the prompt
        methods = [member for member in vars(cls).values() if inspect.isfunction(member)]
        return cls.__qualname__ + "".join(marshal.dumps(method.__code__, 2).hex() for method in methods)
