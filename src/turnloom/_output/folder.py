"""A folder at any fsspec address, in which a file appears whole or not at all."""

import contextlib
import io
import itertools
import json
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import fsspec
import xxhash

from turnloom._cache.damage import keep_if
from turnloom._core.hashing import stream_digest
from turnloom._io.own_files import WORK
from turnloom._io.permissions import OPEN, create_empty
from turnloom._io.storage import PathLike, StorageOptions, filesystem, is_remote, replacing
from turnloom.errors import OutputError

_CACHED_BYTES = 16 << 20


class Sink(io.RawIOBase):
    """Hashes and counts what is written, so that nothing is read again for the manifest."""

    def __init__(self, file: IO[bytes], is_local: bool) -> None:
        self._file, self._hasher, self._size = file, xxhash.xxh3_128(), 0
        self._frees_pages = is_local and hasattr(os, "posix_fadvise")
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data)
        if view.nbytes:
            self._hasher.update(view.cast("B"))
            try:
                self._file.write(view.cast("B"))
            except OSError as error:
                self.failure = error
                raise
            self._size += view.nbytes
            if self._frees_pages and self._size % _CACHED_BYTES < view.nbytes:
                # The system then uses the same pages again. Finding new ones can take a quarter of a build.
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return view.nbytes

    def tell(self) -> int:
        return self._size

    @property
    def stream(self) -> IO[bytes]:
        return cast(IO[bytes], self)

    @property
    def entry(self) -> dict[str, Any]:
        return {"bytes": self._size, "xxh3": self._hasher.hexdigest()}


class Folder:
    """What it creates on a local disk has no permission bits but those of `openness`."""

    def __init__(self, address: PathLike, options: StorageOptions = None, openness: int = OPEN) -> None:
        self.name, self.options, self.openness = os.fspath(address), options, openness
        self.is_local = not is_remote(self.name)
        self.fs, self.root = filesystem(self.name, options)

    def __reduce__(self) -> tuple[Any, ...]:
        address = self.root if self.is_local else self.name  # a worker starts in another folder
        return Folder, (address, self.options, self.openness)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def below(self, name: str) -> "Folder":
        return Folder(f"{self.name.rstrip('/')}/{name}", self.options, self.openness)

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.path(name)))

    def open(self, name: str, reads_ahead: bool = True) -> IO[bytes]:
        stream: IO[bytes] = self.fs.open(self.path(name), "rb", **({} if reads_ahead else {"cache_type": "none"}))
        return stream

    def read_json(self, name: str) -> Any:
        """None if there is no such file."""
        try:
            return json.loads(self.fs.cat_file(self.path(name)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write_json(self, name: str, value: Any) -> None:
        with self.create(name) as sink:
            sink.write(json.dumps(value, indent=2).encode() + b"\n")

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Sink]:
        partial = f"{WORK}/{uuid.uuid4().hex}.partial"
        if self.is_local:
            self.make_folder(WORK)
            create_empty(Path(self.path(partial)), self.openness)
        try:
            with self.fs.open(self.path(partial), "wb") as file:
                sink = Sink(file, self.is_local)
                try:
                    yield sink
                except Exception:
                    if sink.failure is not None:  # such as a full disk, which a library reported in its own way
                        raise sink.failure from None
                    raise
            self.move(partial, name)
        except BaseException:
            with contextlib.suppress(OSError):
                self.remove([partial])
            raise

    def make_folder(self, name: str) -> None:
        """On a local disk."""
        self.check_no_links(name)
        for folder in reversed([PurePosixPath(name), *PurePosixPath(name).parents]):
            Path(self.root, folder).mkdir(self.openness, parents=True, exist_ok=True)

    def check_no_links(self, name: str) -> None:
        """Somebody else's output may hold a link, through which its files would be written or removed elsewhere."""
        parts = PurePosixPath(name).parts if self.is_local else ()
        for path in itertools.accumulate(parts, posixpath.join):
            if os.path.islink(self.path(path)):
                raise OutputError(f"{self.name}/{path} is a symbolic link. Remove it, or choose another output folder.")

    def move(self, name: str, to: str) -> None:
        if self.is_local:
            self.make_folder(posixpath.dirname(to))
            os.replace(self.path(name), self.path(to))
        elif type(self.fs).mv is not fsspec.AbstractFileSystem.mv:
            self.fs.mv(self.path(name), self.path(to))
        else:  # which does the same, but takes a name such as run[1] for a glob
            self.fs.cp_file(self.path(name), self.path(to))
            self.fs.rm_file(self.path(name))

    def remove_folder(self, name: str) -> None:
        if self.is_local:
            shutil.rmtree(self.path(name), ignore_errors=True)
            return
        # Not `rm`, which takes a name for a glob. On an object store, the folders go with their files.
        for path, entry in sorted(self.fs.find(self.path(name), withdirs=True, detail=True).items(), reverse=True):
            if entry["type"] != "directory":
                self.fs.rm_file(path)
            elif self.fs.exists(path):
                with contextlib.suppress(OSError):
                    self.fs.rmdir(path)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self.check_no_links(posixpath.dirname(name))
            with contextlib.suppress(FileNotFoundError):
                self.fs.rm_file(self.path(name))

    def fault(self, name: str, entry: dict[str, Any]) -> str | None:
        """How a file differs from its entry in a manifest, if it does."""
        try:
            size = self.fs.size(self.path(name))
        except FileNotFoundError:
            return "is missing"
        if size is not None and size != entry["bytes"]:
            return f"is {'cut' if size < entry['bytes'] else 'altered'}: it has {size:,} bytes, not {entry['bytes']:,}"
        with self.open(name) as stream:
            return None if stream_digest(stream) == entry["xxh3"] else "is altered: its hash differs"

    def local_copy(self, name: str, scratch: Path, size: int | None = None) -> Path:
        if self.is_local:
            return Path(self.path(name))
        if not keep_if(scratch / name, lambda copy: copy.stat().st_size == (size or self.fs.size(self.path(name)))):
            with replacing(scratch / name) as partial:
                self.fs.get_file(self.path(name), str(partial))
        return scratch / name
