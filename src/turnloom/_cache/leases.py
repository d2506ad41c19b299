"""Which entries of the cache are in use, so that pruning can leave them.

Each process lists its entries in one file, and holds a lock on it that the system frees when the process ends.
"""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from turnloom._io.permissions import restrict

LEASES = ".leases"

_held: dict[tuple[int, Path], tuple[Path, FileLock]] = {}  # by process, since a forked one needs its own


def hold(root: Path, entry: Path) -> None:
    """Call this before the entry is looked for. It stays until this process ends, and its age starts again."""
    with contextlib.suppress(OSError), _turn(root):  # nobody can prune a cache that cannot be written
        key = (os.getpid(), root)
        if key not in _held or not _held[key][0].exists():
            listing = root / LEASES / f"{uuid.uuid4().hex}.txt"
            _listed_by_the_living(root)  # which clears away the lists of ended processes
            _held[key] = listing, FileLock(listing.with_suffix(".lock"), thread_local=False)
            _held[key][1].acquire()
        with _held[key][0].open("a", encoding="utf-8") as lines:
            lines.write(os.path.relpath(entry, root) + "\n")
        if any(entry.parent.glob(f"{entry.stem}*")):
            entry.with_suffix(".used").touch()  # not the entry, whose time `datasets` puts into fingerprints


@contextlib.contextmanager
def entries_in_use(root: Path) -> Iterator[set[Path]]:
    """No process can take another while the block runs."""
    with _turn(root):
        yield _listed_by_the_living(root)


def _turn(root: Path) -> FileLock:
    (root / LEASES).mkdir(parents=True, exist_ok=True)
    restrict(root, 0o700)  # the cache holds the text of private files
    return FileLock(root / LEASES / "turn")


def _listed_by_the_living(root: Path) -> set[Path]:
    entries = set()
    for listing in (root / LEASES).glob("*.txt"):
        lock = listing.with_suffix(".lock")
        try:
            FileLock(lock).acquire(blocking=False).lock.release()
        except (Timeout, PermissionError):  # another user's process may be running too
            entries |= {root / line for line in listing.read_text("utf-8").splitlines()}
        else:
            listing.unlink()
            lock.unlink(missing_ok=True)
    return entries
