"""Which files make up each split."""

import logging
import os
import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from turnloom._cache.downloads import download
from turnloom._cache.provenance import InputFile
from turnloom._core.hashing import stream_digest
from turnloom._io.files import File, reading
from turnloom._io.finding import find, is_clutter, split_by_name
from turnloom._io.loaded import LoadedRows
from turnloom._io.storage import PathLike, StorageOptions, absolute, is_remote
from turnloom.builders._base.checksums import SHA256
from turnloom.builders._base.hub_layout import splits_by_card
from turnloom.errors import InputError, SettingsError

Paths: TypeAlias = PathLike | Sequence[PathLike] | LoadedRows
DataFiles: TypeAlias = Paths | Mapping[str, Paths] | None

_log = logging.getLogger("turnloom")

# As a key of `data_files`: find these files' splits by their names.
BY_NAME = ""
_WHOLE_CORPUS = re.compile(r"(?i)(?<![a-z])(all|full|complete)(?![a-z])")


@dataclass(frozen=True)
class Request:
    """One path or address. `split` is a name, BY_NAME, or None for a bare `data_files`."""

    address: str
    split: str | None
    loaded: LoadedRows | None = None


def data_files_of(arguments: Sequence[str]) -> dict[str, list[str]] | None:
    """From the values of `--data`, each a path or SPLIT=PATH."""
    files: dict[str, list[str]] = {}
    for argument in arguments:
        named = None if os.path.exists(argument) else re.fullmatch(r"(\w+)=(.+)", argument)
        files.setdefault(named[1] if named else BY_NAME, []).append(named[2] if named else argument)
    return files or None


def as_arguments(requests: Sequence[Request], splits: Collection[str]) -> list[str]:
    """The values of `--data` that give these splits again, from any folder."""
    bare = "train" if list(splits) == ["train"] else BY_NAME
    named = ((bare if request.split is None else request.split, absolute(request.address)) for request in requests)
    return [f"{split}={address}" if split else address for split, address in named]


def requests_of(data_files: DataFiles, data_dir: PathLike | None) -> list[Request]:
    if data_files is None:
        return [] if data_dir is None else [Request(os.fspath(data_dir), BY_NAME)]
    requests = []
    for split, paths in data_files.items() if isinstance(data_files, Mapping) else [(None, data_files)]:
        if split and not (str(split).isascii() and str(split).isidentifier() and str(split) != "all"):
            raise SettingsError(f"{split!r} cannot name a split. Use letters, digits and underscores, and not 'all'.")
        if isinstance(paths, LoadedRows):
            requests.append(Request(paths.address, str(split), paths))
            continue
        for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
            path = os.fspath(given)
            address = posixpath.join(data_dir, path) if data_dir and not is_remote(path) else path
            requests.append(Request(address, None if split is None else str(split)))
    if not requests:  # such as a glob of the caller's that matched nothing: no cue to download the whole corpus
        raise SettingsError("data_files is empty. Name at least one file, or leave the argument out.")
    return requests


@dataclass(frozen=True)
class Finder:
    """`select` picks a corpus's files from a listing, `split_of` names a file's split, and `format_of` its format.

    Unless `streaming`, remote files are copied to `cache`. `passed_over` gains the names that `select` left out.
    """

    corpus: str
    select: Callable[[list[File]], list[File]]
    split_of: Callable[[PurePosixPath], str | None]
    format_of: Callable[[File], object]
    options: StorageOptions
    cache: Path
    streaming: bool
    fixed: bool
    card_config: str | None = None
    passed_over: set[str] = field(default_factory=set)

    def splits(self, requests: Sequence[Request]) -> dict[str, list[File]]:
        splits: dict[str, list[File]] = {}
        found = {own: find(own.address, self.options, self.cache) for own in requests if own.loaded is None}
        # `corpus/train corpus/test` are two splits, but `dev/a.json dev/b.json` may just be in a folder for work.
        folders = {own: _folder_of(files[0]) for own, (files, _) in found.items() if own.split == BY_NAME}
        if len({split_by_name(PurePosixPath(name)) for name in folders.values()}) < 2:
            folders = {}
        unnamed = []
        for request in requests:
            if request.loaded is not None:
                splits.setdefault(request.split or "train", []).append(request.loaded)
                continue
            files, listed = found[request]
            for split, file in self._assign(request, files, listed, folders.get(request, "")):
                if file not in splits.setdefault(split, []):
                    splits[split].append(file)
                if request.split == BY_NAME and not listed and not self.split_of(file.path):
                    unnamed.append(file)
        if len(splits) > 1:  # as from a shell's glob, which gives each file by itself
            check_are_train(unnamed, has_train=False)
        return splits

    def _assign(self, request: Request, files: list[File], listed: bool, folder: str) -> list[tuple[str, File]]:
        """`folder` goes before the files' paths, to name their split."""
        if carded := splits_by_card(files if listed else [], self.corpus, self.card_config):
            wanted = request.split if request.split in carded else None
            if request.split and not wanted and len(carded) > 1:
                raise SettingsError(
                    f"The card of {request.address} has no split {request.split}, but {', '.join(carded)}."
                )
            return [
                (request.split or split, file)
                for split, own in carded.items()
                if wanted in (None, split)
                for file in self._files(request.address, own, False)[0]
            ]
        files, listed = self._files(request.address, files, listed)
        files = [replace(file, path=folder / file.path) for file in files]
        named = [(self.split_of(file.path), file) for file in files]
        found = {split for split, _ in named if split}
        # A folder or archive of several splits is never poured into one. Unnamed files may be its training split.
        several = listed and len({split or "train" for split, _ in named}) > 1
        if request.split and several and request.split in found:
            return [(request.split, file) for split, file in named if split == request.split]
        if request.split != BY_NAME and not (several and request.split in (None, "train")):
            return [(request.split or "train", file) for file in files]
        train = set(self._unnamed_train(named, listed) if found else files)
        assigned = [(split or "train", file) for split, file in named if split or file in train]
        return [(split, file) for split, file in assigned if request.split in (None, BY_NAME, split)]

    def _unnamed_train(self, named: list[tuple[str | None, File]], listed: bool) -> list[File]:
        """Of the files whose names give no split, beside others whose names do, those that are for training."""
        unnamed = [file for split, file in named if not split]
        has_train = listed and any(split == "train" for split, _ in named)
        if has_train and self.fixed:  # a publisher's archive also holds vocabularies and the like
            return []
        if listed and unnamed and (format := self.format_of(next(file for split, file in named if split))):
            # A numbered file is a part of the data, and if it looks odd, its own error will say why.
            others = [
                file for file in unnamed if not re.search(r"\d", file.path.name) and self.format_of(file) != format
            ]
            if others:
                _log.warning("Not read, since they are of another format than the splits: %s.", _few(others))
            unnamed = [file for file in unnamed if file not in others]
        check_are_train(unnamed, has_train)
        return unnamed

    def _files(self, address: str, files: list[File], listed: bool) -> tuple[list[File], bool]:
        if listed:
            files = [file for file in files if not is_clutter(file.path)]
            files = self._kept(files, self.select(files) or [file for file in files if file.is_archive()])
        chosen = []
        for file in files:
            sha256 = SHA256.get(file.address)  # which only a whole file can be checked against
            if is_remote(file.address) and (sha256 or not self.streaming):
                file = download(file, self.cache, fixed=self.fixed, sha256=sha256)
            if file.is_archive():
                members = [member for member in file.members() if not is_clutter(member.path)]
                chosen += self._kept(members, self.select(members) or (members if len(members) == 1 else []))
                listed = True
            else:
                chosen.append(file)
        if not chosen:
            raise InputError(f"{address} holds no file of the corpus {self.corpus}. Check the path and --corpus.")
        return chosen, listed

    def _kept(self, listed: list[File], kept: list[File]) -> list[File]:
        self.passed_over.update({file.name for file in listed} - {file.name for file in kept})
        return kept


def _folder_of(file: File) -> str:
    """The name of the folder that its `path` starts in."""
    return "".join(PurePosixPath(file.address).parts[: -len(file.path.parts)][-1:]).strip("/")


def input_files(
    splits: dict[str, list[File]], public_name: Callable[[str, int], str], hashed: bool
) -> tuple[InputFile, ...]:
    """Each stored file once: an archive stands for all its members."""
    stored: dict[str, tuple[File, dict[str, None]]] = {}
    for split, files in splits.items():
        for file in files:
            stored.setdefault(file.address, (file, {}))[1][split] = None
    inputs = []
    for number, (file, users) in enumerate(stored.values(), 1):
        name = re.split(r"[/\\]", public_name(file.address, number).partition("?")[0])[-1]
        inputs.append(InputFile(file.address, name, file.size, _checksum(file) if hashed else None, tuple(users)))
    return tuple(inputs)


def _checksum(file: File) -> str:
    if isinstance(file, LoadedRows):
        return file.fingerprint
    with reading(file.name), replace(file, member=None).open_stored() as stream:
        return stream_digest(stream)


def check_are_train(unnamed: list[File], has_train: bool) -> None:
    """Beside named splits, a file may be anything if train is among those, or if it is called the whole corpus."""
    if unclear := [file for file in unnamed if has_train or _WHOLE_CORPUS.search(file.path.name)]:
        raise InputError(
            f"It is not clear which split holds {_few(unclear)}, since the names of the files beside it give theirs. "
            "Rename or move it, or pass each file that you want as SPLIT=PATH (data_files={SPLIT: PATH})."
        )


def _few(files: list[File]) -> str:
    return ", ".join(file.name for file in files[:3]) + (f" and {len(files) - 3} more" if len(files) > 3 else "")
