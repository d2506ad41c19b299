"""What the cache holds, and removing it."""

import contextlib
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from turnloom._cache.leases import LEASES, entries_in_use

# The folders that hold an entry for each name. Any other holds a corpus's text rows, at CONFIG/VERSION/KEY.
_KINDS = {
    "encoded": "token rows",
    "prepared": "prepared rows",
    "downloads": "downloads",
    "fetched": "copies of remote outputs",
    "inputs": "where outputs' inputs were",
}
_SCRATCH = "temporary files"
# Each entry is named by a hash. Other files stay, in case --cache-dir leads to some other folder named turnloom.
_OURS = re.compile(r"\.?[0-9a-f]{32}([._].*)?")


class Entry(NamedTuple):
    """`paths` share a name up to its first dot or underscore, as a file does with its lock."""

    kind: str
    paths: list[Path]
    size: int
    last_used: float
    is_in_use: bool


def entries(root: Path) -> list[Entry]:
    if not root.is_dir():
        return []
    with entries_in_use(root) as in_use:
        return list(_entries(root, in_use))


def prune(root: Path, before: float) -> list[Entry]:
    """Remove the entries that were last used before this time, and that no process holds. Returns them."""
    if not root.is_dir():
        return []
    trash = root / f"{uuid.uuid4().hex}.scratch"
    with entries_in_use(root) as in_use:
        old = [entry for entry in _entries(root, in_use) if entry.last_used < before and not entry.is_in_use]
        trash.mkdir()
        # Moved first, so that no entry is ever half there, and no job waits for a long removal.
        for number, path in enumerate(path for entry in old for path in entry.paths):
            with contextlib.suppress(FileNotFoundError):  # another pruning's trash
                path.rename(trash / str(number))
    shutil.rmtree(trash, ignore_errors=True)
    return old


def _entries(root: Path, in_use: set[Path]) -> Iterator[Entry]:
    held = set(map(_stem, in_use))
    locks = {lock.stem.rpartition("_")[2]: lock for lock in root.glob("*.lock")}  # `datasets` leaves one for each key
    for kind, paths in _by_kind(root):
        by_stem: dict[Path, list[Path]] = {}
        for path in sorted(path for path in paths if _OURS.fullmatch(path.name)):
            by_stem.setdefault(_stem(path), []).append(path)
        for stem, own in by_stem.items():
            own += [locks[stem.name]] if stem.name in locks else []
            size, last_used = _measured(own)
            # A file that is being written has a name of chance, and may belong to any process that holds something.
            yield Entry(kind, own, size, last_used, stem in held or (stem == own[0].parent and bool(held)))


def _by_kind(root: Path) -> Iterator[tuple[str, Iterator[Path]]]:
    yield _SCRATCH, root.glob("*.scratch")
    for folder in sorted(root.iterdir()):
        if folder.name in _KINDS:
            yield _KINDS[folder.name], folder.iterdir()
        elif folder.is_dir() and folder.name != LEASES and folder.suffix != ".scratch":
            yield f"text rows of {folder.name}", folder.glob("*/[0-9]*.[0-9]*.[0-9]*/*")


def _stem(path: Path) -> Path:
    return path.parent / path.name.partition(".")[0].partition("_")[0]


def _measured(paths: list[Path]) -> tuple[int, float]:
    """The size of all files below them, and the latest time of change."""
    size, latest = 0, 0.0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # a running job's scratch file
            for each in [path, *path.rglob("*")]:
                status = each.lstat()
                size, latest = size + status.st_size * each.is_file(), max(latest, status.st_mtime)
    return size, latest
