"""Threads do the parallel work: Arrow, NumPy, the tokenizers and our kernels all release the GIL."""

import gc
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, TypeVar

from turnloom._core.options import check_count

S = TypeVar("S")
T = TypeVar("T")

_AHEAD_ON_A_CLUSTER = 32  # an executor does not say how many workers it has


class Workers(NamedTuple):
    """`threads` or an `executor` share out a file's parts and a step's tables, and `processes` a split's files."""

    threads: int = 1
    executor: Executor | None = None
    processes: int | None = None

    @classmethod
    def of(cls, num_proc: int | None, executor: Executor | None) -> "Workers":
        check_count("num_proc", num_proc)
        return cls(thread_count(num_proc), executor, None if executor else num_proc)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Workers, ()  # a worker has none of its own


def thread_count(num_proc: int | None) -> int:
    """Each thread holds a few batches, so a large machine does not get one a core unless asked."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return num_proc or min(cores, 8)


def processes(num_proc: int | None, rows: int) -> int | None:
    """To `datasets`, 1 means one more process, and None means this one."""
    return min(num_proc, rows) if num_proc and min(num_proc, rows) > 1 else None


def map_ahead(
    function: Callable[[S], T], items: Iterable[S], threads: int, executor: Executor | None = None
) -> Iterator[T]:
    """Like `Executor.map`, which would run ahead without bound."""
    if threads == 1 and executor is None:
        yield from map(function, items)
        return
    ahead: deque[Future[T]] = deque()
    with nullcontext(executor) if executor else ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                ahead.append(pool.submit(function, item))
                if len(ahead) > (max(threads, _AHEAD_ON_A_CLUSTER) if executor else threads):
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                future.cancel()


@contextmanager
def without_collections() -> Iterator[None]:
    """For work that holds many small objects and then drops them all.

    They would outlive the collector's young generations, and so start full collections, which walk every module.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
