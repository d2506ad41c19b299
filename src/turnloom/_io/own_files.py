"""The files that turnloom wrote, where they lie among a user's inputs."""

import json
import posixpath
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

import fsspec

MANIFEST = "manifest.json"
HIDDEN = "[hidden]"  # in a manifest, for what must not be published
WORK = ".turnloom-build"  # holds what an unfinished build needs to go on
STATE, SWAP = f"{WORK}/state.json", f"{WORK}/swap.json"


def entries_of(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The size and hash of every file but the manifest, by path."""
    shards = {shard["path"]: shard for split in manifest["splits"].values() for shard in split["shards"]}
    return {**shards, **manifest["files"]}


def written_by_builds(fs: fsspec.AbstractFileSystem, paths: Collection[str], is_all: bool) -> set[str]:
    """Those of the paths that belong to an output. Unless they are all files of a folder, the file system is asked."""
    found = {path for path in paths if WORK in PurePosixPath(path).parts}
    parents = {posixpath.dirname(path) for path in paths}
    for folder in parents | {posixpath.dirname(parent) for parent in parents}:  # no output is deeper
        for name in (MANIFEST, STATE, SWAP):
            listing = posixpath.join(folder, name)
            if (listing in paths or not is_all) and (listed := _listed_in(fs, listing)):
                found |= {listing, *(posixpath.join(folder, path) for path in listed)}
    return found & set(paths)


def _listed_in(fs: fsspec.AbstractFileSystem, path: str) -> list[str]:
    try:
        record = json.loads(fs.cat_file(path))
        return list(entries_of(record) if "turnloom_version" in record else record["build"] and record["files"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):  # none, or someone else's
        return []
