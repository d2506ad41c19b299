"""One input file, wherever it lives: on disk, at an address or in an archive, compressed or not."""

import contextlib
import functools
import io
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import IO, Any, cast

import pyarrow as pa
from xopen import xopen

from turnloom._io.network import cause_of, is_failed_request, remedy_for
from turnloom._io.storage import FULL_DISK, StorageOptions, filesystem, is_http
from turnloom.errors import InputError, TurnloomError

_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)$", re.IGNORECASE)
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, pa.ArrowException)
_BLOCK = 1 << 16
_UTF8_FLAG = 0x800
_ALWAYS_UNPACKED, _MOST_GROWTH = 64 << 20, 100
_PLACEHOLDERS = [
    (rb"\Z", "is empty. Download or export it again, or leave it out"),
    (
        rb"version https://git-lfs",
        "is a Git LFS pointer, not the data. Run `git lfs pull`, or download the file itself",
    ),
    (
        rb"(?s)(?i:<!doctype html).*<title>Exported Data<",
        "is Telegram's export in HTML, which is not read. Export the chat again, with the format JSON",
    ),
    (rb"(?i)\s*<(!doctype html|html|head)\b", "is an HTML page, not the data. Download the file itself, not its page"),
]


@dataclass(frozen=True)
class File:
    """`name` is for messages. `path` is below the folder or archive that was given, less any compression suffix."""

    address: str
    name: str
    path: PurePosixPath
    size: int | None = None
    member: str | None = None
    options: StorageOptions = field(default=None, repr=False, compare=False)
    lines_before: int = 0  # for a later part of a file

    @contextlib.contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The decompressed bytes. A failure to read them, inside the block too, is an InputError."""
        with reading(self.name), self.open_stored() as stored:
            yield _decompressed(stored)

    @contextlib.contextmanager
    def open_copy(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes in a temporary file, for a format that cannot be read in one pass."""
        with tempfile.TemporaryFile() as copy:
            for block in self._bounded_blocks():
                copy.write(block)
            copy.seek(0)
            with reading(self.name):
                yield copy

    def _bounded_blocks(self) -> Iterator[bytes]:
        with reading(self.name), self.open_stored() as stored:
            stream, unpacked = _decompressed(stored), 0
            while block := stream.read(1 << 20):
                unpacked += len(block)
                check_growth(self.name, self.size or stored.tell(), unpacked, "unpack it yourself")
                yield block

    def open_stored(self) -> IO[bytes]:
        """The bytes as they are stored."""
        if self.member is not None:
            archive = _archive(replace(self, member=None, name="", path=PurePosixPath()), os.getpid())
            return _open_member(archive, self.member, self.name)
        fs, path = filesystem(self.address, self.options)
        stream: IO[bytes] = fs.open(path, "rb")
        return stream

    @property
    def is_workbook(self) -> bool:
        return self.path.suffix.lower() in (".xlsx", ".xlsm")

    def is_archive(self) -> bool:
        if self.is_workbook:
            return False
        if is_http(self.address):
            return bool(_ARCHIVE.search(self.address.partition("?")[0]) or "/zipball/" in self.address)
        with reading(self.name), self.open_stored() as stream:
            return bool(_ARCHIVE.search(self.address)) or stream.read(4) == b"PK\x03\x04"

    def members(self) -> list["File"]:
        """The files of an archive. They are read in place, so no name in it can lead to a write anywhere."""
        _archive.cache_clear()  # the archive may have been replaced since it was last listed
        with reading(self.name):
            archive = _archive(replace(self, name="", path=PurePosixPath()), os.getpid())
            if isinstance(archive, zipfile.ZipFile):
                names = {entry.filename: _name_in_zip(entry) for entry in archive.infolist()}
            else:
                names = {entry.name: entry.name for entry in archive.getmembers() if entry.isfile()}
        return [
            replace(self, name=f"{self.name}/{name}", path=plain_path(name), member=member)
            for member, name in sorted(names.items())
            if not member.endswith(("/", "\\"))
        ]


def check_growth(name: str, size: int, unpacked: int, remedy: str) -> None:
    if unpacked > _ALWAYS_UNPACKED + _MOST_GROWTH * size:
        raise InputError(
            f"{name} unpacks to over {_MOST_GROWTH} times its size, which real data does not. "
            f"Check where it came from, or {remedy}."
        )


def plain_path(name: str) -> PurePosixPath:
    return PurePosixPath(_COMPRESSED.sub("", name.replace("\\", "/")))


def refuse_placeholder(name: str, start: bytes) -> None:
    """What a failed download leaves under the data's name."""
    for pattern, problem in _PLACEHOLDERS:
        if re.match(pattern, start):
            raise InputError(f"{name} {problem}.")


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{name} was not found or could not be reached. Check the path or address.") from error
    except Exception as error:
        if isinstance(error, TurnloomError) or getattr(error, "errno", None) in FULL_DISK:  # no fault of the input
            raise
        if isinstance(error, PermissionError) or is_failed_request(error):
            problem = f"could not be read: {cause_of(error)}. {remedy_for(error)}"
        elif isinstance(error, (*_DAMAGE, OSError)):
            problem = f"is cut off or damaged ({error}). Download or pack it again"
        else:
            raise
        raise InputError(f"{name} {problem}.") from error


class _FullReads(io.RawIOBase):
    """Lets any stream be buffered, and so be peeked at. A short read only ever means the end."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and (data := self._stream.read(len(buffer) - filled)):
            buffer[filled : filled + len(data)] = data
            filled += len(data)
        return filled


class _Unpacked(_FullReads):
    def readinto(self, buffer: Any) -> int:
        try:
            return super().readinto(buffer)
        except Exception as error:  # each decompressor has an error of its own
            if isinstance(error, OSError) or is_failed_request(error):
                raise
            raise OSError(str(error)) from error


def _decompressed(stored: IO[bytes]) -> io.BufferedReader:
    """By content, since a download's name says little."""
    stream: Any = io.BufferedReader(_FullReads(stored), _BLOCK)
    plain = xopen(stream, "rb", threads=0)
    return cast(io.BufferedReader, stream if plain is stream else io.BufferedReader(_Unpacked(plain), _BLOCK))


@functools.lru_cache(maxsize=4)
def _archive(file: File, process: int) -> zipfile.ZipFile | tarfile.TarFile:
    """Kept open between members, by each process for itself: a forked one would share the file position."""
    with contextlib.suppress(ValueError, NotImplementedError, zipfile.BadZipFile):  # a tar, or a stream with no seek
        return _zip_in_place(file)
    with file.open_stored() as stored:
        stream = _decompressed(stored)
        refuse_placeholder(file.address.partition("?")[0], stream.peek(1))
        is_zip = stream.peek(2).startswith(b"PK")
        # A compressed stream cannot seek. One pass to a nameless file also finds out if it is cut off.
        plain = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(stream, plain)
    try:
        if is_zip:
            return zipfile.ZipFile(plain)
        plain.seek(max(plain.tell() - 1024, 0))
        if plain.read() != bytes(1024):
            raise tarfile.ReadError("it does not end as a zip or tar archive does")
        plain.seek(0)
        return tarfile.TarFile(fileobj=plain)
    except (ValueError, NotImplementedError) as error:
        raise zipfile.BadZipFile(str(error)) from error


def _zip_in_place(file: File) -> zipfile.ZipFile:
    with contextlib.ExitStack() as on_failure:
        stream = on_failure.enter_context(file.open_stored())
        if stream.read(2) != b"PK":
            raise zipfile.BadZipFile
        archive = zipfile.ZipFile(stream)
        on_failure.pop_all()
        return archive


def _name_in_zip(entry: zipfile.ZipInfo) -> str:
    """Slack writes UTF-8 names without the flag for that, and Python then reads them as CP437."""
    with contextlib.suppress(UnicodeError):
        if not entry.flag_bits & _UTF8_FLAG:
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _open_member(archive: zipfile.ZipFile | tarfile.TarFile, member: str, name: str) -> IO[bytes]:
    try:
        stream = archive.open(member) if isinstance(archive, zipfile.ZipFile) else archive.extractfile(member)
    except (RuntimeError, ValueError) as error:  # a password, or a method that Python lacks
        raise InputError(f"{name} cannot be unpacked: {error}. Unpack the archive and pass its folder.") from error
    assert stream is not None
    return stream
