"""What is made from a file is no more open than that file."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

OPEN = 0o777


def openness(paths: Iterable[str | Path]) -> int:
    """The permission bits that a file or folder made from these may have. Remote addresses restrict nothing."""
    allowed = OPEN
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)
            if not status.st_mode & 0o004:
                # A new file gets its maker's group, which may not be the one that can read this.
                is_same_group = status.st_mode & 0o040 and status.st_gid == os.getegid()
                allowed &= 0o770 if is_same_group else 0o700
    return allowed


def create_empty(path: Path, allowed: int) -> None:
    """So that the file is never more open, not even while it is written."""
    path.touch(0o666 & allowed)
    restrict(path, allowed)


def restrict(path: Path, allowed: int) -> None:
    mode = path.stat().st_mode & 0o7777
    if mode & OPEN & ~allowed:
        with contextlib.suppress(PermissionError):  # another user's, or on a file system with no permissions
            path.chmod(mode & (allowed | 0o7000))
