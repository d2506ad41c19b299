"""Addresses and the local cache."""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import datasets
import fsspec

from turnloom._io.hub import HubFiles
from turnloom.errors import OutputError, SettingsError, TurnloomError

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_ACCESS = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST)


def is_remote(address: str) -> bool:
    return "://" in address and not address.startswith(("file://", "local://"))


def is_http(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def absolute(address: str) -> str:
    return address if "://" in address else os.path.abspath(os.path.expanduser(address))


def filesystem(address: str, options: StorageOptions = None) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of an address, and the path in it. Options may be given flat or under their protocol."""
    if not is_remote(address):
        local = fsspec.filesystem("file")
        return local, local._strip_protocol(address)
    protocol = address.partition("://")[0]
    chosen = dict(options or {})
    if isinstance(chosen.get(protocol), Mapping):
        chosen = dict(chosen[protocol])
    else:
        chosen.pop("hf", None)  # the Hub's token is for the Hub alone
    if is_http(address):
        from turnloom._io.http import HttpFiles  # aiohttp is slow to import

        return HttpFiles(**chosen), address
    if protocol == "hf":
        return HubFiles(**chosen), HubFiles._strip_protocol(address)
    try:
        # Listings are not cached, since another process or machine may be writing.
        found: tuple[fsspec.AbstractFileSystem, str] = fsspec.core.url_to_fs(
            address, **{"use_listings_cache": False, **chosen}
        )
    except (ImportError, ValueError) as error:
        raise SettingsError(f"{address} cannot be opened: {error}") from error
    return found


def cache_root(cache_dir: PathLike | None = None) -> Path:
    return Path(cache_dir or datasets.config.HF_DATASETS_CACHE).expanduser().absolute() / "turnloom"


@contextlib.contextmanager
def writing_cache(root: Path) -> Iterator[None]:
    """Say that the cache is what is full or closed. `datasets` wraps such an error in others, with other causes."""
    try:
        yield
    except TurnloomError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not getattr(cause, "errno", None):
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, OSError) or cause.errno not in (*FULL_DISK, *_NO_ACCESS):
            raise
        path = Path(str(cause.filename or root))
        if not (path.is_relative_to(root) or root.is_relative_to(path)):
            raise
        remedy = "Free some space, as with `turnloom cache --prune 7`, or pass" if cause.errno in FULL_DISK else "Pass"
        raise OutputError(
            f"The cache {root} cannot be written: {os.strerror(cause.errno)}. {remedy} --cache-dir another folder."
        ) from error


def cached_texts(root: Path, config: str, key: str) -> list[Path]:
    """The folders of a corpus's rows with this key. `datasets` puts them at CORPUS/CONFIG/VERSION/KEY."""
    return list(root.glob(f"*/{config}/*/{key}"))


def root_holding(file: Path) -> Path | None:
    """The cache that a corpus's file of rows is in, if it is one."""
    is_ours = len(file.parents) > 4 and file.parents[4].name == "turnloom" and Path(f"{file.parent}.reports").is_dir()
    return file.parents[4] if is_ours else None


@contextlib.contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """A hidden name in the folder. Whatever has it when the block ends is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{uuid.uuid4().hex}.partial"
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name that becomes `path` if the block succeeds, so that no reader sees half a file."""
    with scratch_file(path.parent) as partial:
        yield partial
        partial.replace(path)
