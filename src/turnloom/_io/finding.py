"""From what the user typed (a file, folder, archive, glob or address) to files, and from file names to splits."""

import glob
import posixpath
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from turnloom._io.files import File, plain_path, reading
from turnloom._io.own_files import written_by_builds
from turnloom._io.storage import StorageOptions, filesystem, is_http, is_remote
from turnloom.errors import InputError

SPLITS = ("train", "validation", "test")
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "eval"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def find(address: str, options: StorageOptions, cache: Path | None = None) -> tuple[list[File], bool]:
    """The files at an address in name order, and whether they were found by listing a folder.

    Those of turnloom's outputs, and those in its `cache`, are passed over.
    """
    if is_http(address):
        name = unquote(posixpath.basename(urlsplit(address).path))
        return [File(address, address.partition("?")[0], plain_path(name), options=options)], False
    fs, root = filesystem(address, options)
    with reading(address):
        fs.invalidate_cache()
        is_folder = fs.isdir(root)
        if is_folder:
            entries = fs.find(root, detail=True)
        elif glob.has_magic(root) and not fs.exists(root):
            entries = fs.glob(root, detail=True)
            root = _before_magic(root)
        else:
            entries, root = {root: fs.info(root)}, posixpath.dirname(root)
        sizes = {
            path: entry.get("size")
            for path, entry in entries.items()
            if entry["type"] == "file" or (entry.get("islink") and fs.isfile(path))
        }
        ours = written_by_builds(fs, sizes, is_all=is_folder) if len(sizes) > 1 else set()
        ours |= {path for path in sizes if cache is not None and Path(path).is_relative_to(cache)}
    files = []
    for path in sorted(sizes.keys() - ours or sizes):  # with nothing else there, ours are what was meant
        below = posixpath.relpath(path, root or ".")
        full = fs.unstrip_protocol(path) if is_remote(address) else path
        files.append(File(full, below, plain_path(below), sizes[path], options=options))
    if not files:
        raise InputError(f"{address} holds no files. Check the path.")
    if len(files) == 1 and not (is_folder or glob.has_magic(address)):
        return [replace(files[0], name=address)], False
    folder = address if is_folder else _before_magic(address)
    return [replace(file, name=posixpath.join(folder, file.name)) for file in files], is_folder


def _before_magic(pattern: str) -> str:
    """The folder in which a glob starts."""
    return posixpath.dirname(re.split(r"[*?\[]", pattern)[0])


def single_file(address: str) -> File:
    """The one file at an address, or in the archive there."""
    files = find(address, None)[0]
    if len(files) == 1 and files[0].is_archive():
        files = [member for member in files[0].members() if not is_clutter(member.path)]
    if len(files) != 1:
        raise InputError(f"{address} holds {len(files)} files. Pass the one that you mean.")
    return files[0]


def is_clutter(path: PurePosixPath) -> bool:
    """What operating systems and publishers put beside the data."""
    hidden = any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in path.parts)
    return hidden or bool(re.match(r"(readme|licen[cs]e)\b", path.name, re.IGNORECASE))


def split_by_name(path: PurePosixPath) -> str | None:
    """`valid.json` and `dev/a.txt` are validation. The file's own name counts before its folders'."""
    for part in reversed(path.parts):
        for word in re.findall(r"[a-z]+", part.lower()):
            if split := _SPLIT_WORDS.get(word.removesuffix("set")):
                return split
    return None


def split_order(split: str) -> tuple[int, str]:
    kind = split.partition("_")[0]
    return SPLITS.index(kind) if kind in SPLITS else len(SPLITS), split
