"""Local copies of remote inputs."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import datasets

from turnloom._cache.damage import keep_if
from turnloom._cache.leases import hold
from turnloom._core.hashing import digest
from turnloom._io.files import File, reading, refuse_placeholder
from turnloom._io.network import is_refusal
from turnloom._io.storage import filesystem, scratch_file, writing_cache
from turnloom.errors import InputError

_log = logging.getLogger("turnloom")
_VERSION_KEYS = ("size", "etag", "last-modified", "lastmodified", "mtime", "updated", "created", "blob_id")


def download(file: File, cache: Path, *, fixed: bool, sha256: str | None = None) -> File:
    """The same file in the cache. Unless its content is `fixed`, the server is asked whether it has changed."""
    folder = cache / "downloads" / digest(file.address)
    hold(cache, folder)
    copies = sorted(filter(_is_whole, folder.glob("*/[!.]*")), key=lambda path: path.stat().st_mtime)
    if fixed and copies:
        return _local(file, copies[-1])
    fs, path = filesystem(file.address, file.options)
    try:
        with reading(file.name):
            info = fs.info(path)
    except InputError as error:
        if not copies or is_refusal(error.__cause__ or error):  # what was taken down must not be trained on
            raise
        _log.warning("%s cannot be reached, so the copy downloaded earlier is used.", file.name)
        return _local(file, copies[-1])
    marks = {key: value for key, value in info.items() if key.lower() in _VERSION_KEYS}
    version = digest(marks)
    current = [path for path in copies if path.parent.name.partition("-")[0] == version]
    if current and any(marks.values()):  # an export that is made on request has none
        return _local(file, current[-1])
    name = Path(urlsplit(file.address).path).name.lstrip(".") or "data"
    bar = datasets.utils.tqdm(total=info.get("size"), unit="B", unit_scale=True, desc=f"Downloading {name}")
    with bar, writing_cache(cache), scratch_file(folder) as partial:
        with partial.open("wb") as copy:
            for block in _blocks(file):
                bar.update(copy.write(block))
        _check_hash(file, partial, sha256)
        target = folder / f"{version}-{partial.stat().st_size}" / name
        target.parent.mkdir(exist_ok=True)
        partial.replace(target)
    return _local(file, target)


def _is_whole(copy: Path) -> bool:
    """A copy's folder is named VERSION-SIZE."""
    return keep_if(copy, lambda path: path.stat().st_size == int(path.parent.name.partition("-")[2]))


def _check_hash(file: File, copy: Path, published: str | None) -> None:
    with copy.open("rb") as stream:
        if published and hashlib.file_digest(stream, "sha256").hexdigest() != published:
            raise InputError(
                f"{file.name} is not the file that was published: its SHA-256 is not {published}. "
                "Try again, or pass a copy that you trust with --data."
            )


def _blocks(file: File) -> Iterator[bytes]:
    # A generator, so that a full disk on our side is not taken for a fault of the input.
    with reading(file.name), file.open_stored() as stream:
        block = stream.read(1 << 20)
        refuse_placeholder(file.name, block)  # a busy server's page must not stay in the cache for good
        while block:
            yield block
            block = stream.read(1 << 20)


def _local(file: File, path: Path) -> File:
    return replace(file, address=str(path), size=path.stat().st_size, options=None)
