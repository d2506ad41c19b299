"""Keeping a large output out of the system's file cache, where it would take new memory for every block."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import IO

_SECONDS = 0.05


@contextlib.contextmanager
def writing_behind(file: IO[bytes]) -> Iterator[None]:
    """Send a local file to the disk as it grows, and free the pages that have arrived, for the next blocks to use.

    A thread does it, and nothing waits for that thread, so a slow disk holds up no writer.
    """
    closed = threading.Event()

    def advise(descriptor: int) -> None:
        with contextlib.suppress(OSError), open(descriptor, "wb", buffering=0):
            while not closed.wait(_SECONDS):
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    if hasattr(os, "posix_fadvise"):
        threading.Thread(target=advise, args=[os.dup(file.fileno())], daemon=True).start()
    try:
        yield
    finally:
        closed.set()
