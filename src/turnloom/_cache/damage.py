"""Cache entries that were cut short, as by a power cut or an interrupted copy. They are removed, and so made again."""

import contextlib
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

_log = logging.getLogger("turnloom")
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def keep_if(path: Path, check: Callable[[Path], object]) -> bool:
    """Whether this file or folder is there and whole. `check` returns False, or raises, if it is not."""
    if not path.exists():
        return False
    # Arrow reports a short file as an OSError with no number. One that has a number is no sign of damage.
    with contextlib.suppress(ValueError, KeyError, FileNotFoundError, pa.ArrowException):
        try:
            if check(path) is not False:
                return True
        except OSError as error:
            if error.errno is not None:
                raise
    _log.warning("The cached %s is damaged, so it is made again.", path)
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
    return False


def stream_rows(path: Path) -> int:
    """Of an Arrow file that `datasets` wrote. One that is cut between two batches would read without an error."""
    with pa.memory_map(str(path)) as file:
        rows = sum(len(batch) for batch in pa.ipc.open_stream(file))
        if file.read_at(len(_END_OF_STREAM), file.size() - len(_END_OF_STREAM)) != _END_OF_STREAM:
            raise ValueError("The stream has no end.")
    return rows
