"""Who may write a folder, which files a build may remove, and what a second run keeps of the first."""

import contextlib
import logging
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from turnloom._io.own_files import MANIFEST, STATE, SWAP, WORK, entries_of
from turnloom._output import manifest
from turnloom._output.folder import Folder
from turnloom.errors import OutputError

_log = logging.getLogger("turnloom")
_STAGING = f"{WORK}/next"  # where the output that will replace a finished one is written
_STATE_VERSION = 1


def check_free(folder: Folder, overwrite: bool) -> None:
    """The refusals that can be given before any input is read."""
    if folder.fs.isfile(folder.root):
        raise OutputError(f"{folder.name} is a file. Pass a folder as the output.")
    if not overwrite and folder.exists(MANIFEST) and not folder.exists(STATE):
        raise _already_finished(folder)


def write_output(
    folder: Folder,
    build: str,
    files: Collection[str],
    inputs: Collection[str],
    overwrite: bool,
    write: Callable[[Folder], object],
) -> None:
    """Run `write`, the build with this key, which reads `inputs` and writes `files` and then the manifest.

    A finished output stays whole until its replacement is. Wherever this stops, the same call goes on from there.
    """
    with _locked(folder):
        if _finish_swap(folder) == build:
            _log.info("Finished replacing %s.", folder.name)
        elif not folder.exists(MANIFEST) or _state_of(folder)["build"] == build:
            _start(folder, build, files, inputs)
            write(folder)
        elif overwrite:
            old = entries_of(manifest.Output(folder).manifest).keys()
            _check_harmless(folder, set(old), files, inputs)
            _stage(folder, build, files, write)
            new = entries_of(manifest.Output(folder.below(_STAGING)).manifest)  # some files depend on the rows
            _write_list(folder, SWAP, build, {*old, *files}, stale=sorted(old - new.keys()))
            _finish_swap(folder)
        else:
            raise _already_finished(folder)
        folder.remove([STATE])
        folder.remove_folder(WORK)


def _start(folder: Folder, build: str, files: Collection[str], inputs: Collection[str]) -> None:
    """Keep what an earlier run of this build wrote, and remove what any other did."""
    state = _state_of(folder)
    if state["build"] != build:
        ours = set(filter(manifest.is_inside, state["files"]))
        if ours:
            _log.warning("%s holds an unfinished build of other data or settings. Starting again.", folder.name)
        _check_harmless(folder, ours, files, inputs)
        folder.remove(sorted(ours))
        _write_list(folder, STATE, build, files)


def _stage(folder: Folder, build: str, files: Collection[str], write: Callable[[Folder], object]) -> None:
    staging = folder.below(_STAGING)
    if _state_of(staging)["build"] != build:
        folder.remove_folder(_STAGING)
    try:
        _start(staging, build, files, ())
        write(staging)
    except BaseException:
        with contextlib.suppress(OSError):
            if not any(map(staging.exists, files)):  # nothing worth keeping for the next run
                folder.remove_folder(_STAGING)
        raise


def _finish_swap(folder: Folder) -> str | None:
    """Put a staged output in place, if one is waiting, and return its build's key. The manifest moves last."""
    swap = folder.read_json(SWAP)
    if swap is None:
        return None
    if folder.exists(f"{_STAGING}/{MANIFEST}"):
        folder.remove([MANIFEST, STATE, *filter(manifest.is_inside, swap["stale"])])
        for name in [*filter(manifest.is_inside, swap["files"]), MANIFEST]:
            if folder.exists(f"{_STAGING}/{name}"):
                folder.move(f"{_STAGING}/{name}", name)
    folder.remove_folder(_STAGING)
    folder.remove([SWAP])
    return str(swap["build"])


def _state_of(folder: Folder) -> dict[str, Any]:
    return folder.read_json(STATE) or {"build": None, "files": []}


def _write_list(folder: Folder, name: str, build: str, files: Collection[str], **more: object) -> None:
    folder.write_json(name, {"format_version": _STATE_VERSION, "build": build, "files": sorted(files), **more})


def _check_harmless(folder: Folder, ours: set[str], files: Collection[str], inputs: Collection[str]) -> None:
    read = {os.path.realpath(path) for path in inputs}
    for name in sorted({*ours, *files}):
        folder.check_no_links(os.path.dirname(name))
        if folder.is_local and os.path.realpath(folder.path(name)) in read:
            raise OutputError(f"{folder.name}/{name} is an input of this build. Choose another output folder.")
        if name not in ours and folder.exists(name):
            raise OutputError(
                f"{folder.name}/{name} was not written by turnloom, and this build would replace it. "
                "Move it, or choose another output folder."
            )


@contextlib.contextmanager
def _locked(folder: Folder) -> Iterator[None]:
    """The system holds the lock, so it ends with the process. Object stores have no such thing."""
    if not folder.is_local:
        yield
        return
    work = Path(folder.path(WORK))
    folder.make_folder(WORK)
    for left in work.rglob("*"):
        folder.check_no_links(left.relative_to(folder.root).as_posix())
    try:
        held = FileLock(work / "lock").acquire(blocking=False)
    except Timeout:
        raise OutputError(f"Another build is writing {folder.name}. Wait for it, or choose another folder.") from None
    try:
        with held:
            try:
                for partial in work.rglob("*.partial"):  # of a killed run, which may have filled the disk
                    partial.unlink()
                yield
            finally:
                if not any(map(folder.exists, (STATE, SWAP, _STAGING))):
                    folder.remove_folder(WORK)
    finally:
        with contextlib.suppress(OSError):  # Windows keeps a lock's file, and so its folder, until the lock is freed
            work.rmdir()


def _already_finished(folder: Folder) -> OutputError:
    return OutputError(f"{folder.name} already holds a finished output. Pass --overwrite to replace it.")
