"""The decorator for loops that numba compiles."""

import contextlib
import inspect
import logging
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    # numba notices edits to a kernel's own file only. Naming the cache after the kernels
    # that the file imports makes an edit to one of those count too.
    imported = [value.py_func for value in function.__globals__.values() if isinstance(value, Dispatcher)]
    sources = sorted({inspect.getfile(other) for other in imported} - {inspect.getfile(function)})
    stamp = xxhash.xxh32_hexdigest(b"".join(Path(source).read_bytes() for source in sources))
    function.__qualname__ = f"{function.__name__}_{stamp}"
    # Inlined, or a kernel that calls another would count references to the arrays in every call.
    compiled = numba.njit(nogil=True, error_model="numpy", forceinline=True)(function)
    with contextlib.suppress(RuntimeError):  # no folder can be written, as in a read-only container
        compiled._cache = _MendingCache(function)
    return cast(F, compiled)


class _MendingCache(FunctionCache):  # type: ignore[misc]
    """numba's own fails on every run once one of its files is cut short, and first imports all of its compiler."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # the allocator, which is all that a compiled kernel links to
        try:
            with self._guard_against_spurious_io_errors():
                return self._load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):
            logging.getLogger("turnloom").warning("A kernel in %s is damaged, so it is made again.", self.cache_path)
            self.flush()
            return None


class _CompileNotice(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("turnloom."):
            self.told = True
            logging.getLogger("turnloom").info("Compiling kernels for this machine. Later runs skip this wait.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
