"""Timing a whole process and watching its memory."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

_POLL_SECONDS = 0.02


class Run(NamedTuple):
    seconds: float
    peak: int  # resident bytes, mapped files included
    unmapped: int  # the peak of the rest
    last_line: str
    processor_seconds: float


def workload(writer: Path, inputs: Path, kind: str, size: int) -> Path:
    """The folder of one input, which is written on first use."""
    folder = inputs / f"{kind}-{size}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        subprocess.run([sys.executable, writer, kind, str(size), partial], check=True)
        partial.rename(folder)
    return folder


def run_python(arguments: Sequence[object], scratch: Path) -> Run:
    """With an empty data cache. Compiled kernels and downloaded tokenizers are kept."""
    with tempfile.TemporaryDirectory(dir=scratch) as cache, tempfile.TemporaryFile("w+") as out:
        environment = os.environ | {"HF_DATASETS_CACHE": cache, "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        command = [sys.executable, *map(str, arguments)]
        peak = unmapped = 0
        with tempfile.TemporaryFile("w+") as errors:
            started, used = time.perf_counter(), _children_seconds()
            process = psutil.Popen(command, stdout=out, stderr=errors, env=environment)
            while process.poll() is None:
                memory = process.memory_info()
                peak, unmapped = max(peak, memory.rss), max(unmapped, memory.rss - memory.shared)
                time.sleep(_POLL_SECONDS)
            seconds = time.perf_counter() - started
            if process.returncode:
                errors.seek(0)
                print(errors.read(), file=sys.stderr)
                raise subprocess.CalledProcessError(process.returncode, command)
        out.seek(0)
        return Run(seconds, peak, unmapped, out.read().strip().rpartition("\n")[2], _children_seconds() - used)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
