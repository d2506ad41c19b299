"""`manifest.json`: what an output holds. It is written last, so a folder that has one is complete."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from turnloom._core.columns import Batch, Column, batch_rows
from turnloom._core.counts import Kind
from turnloom._formats import stored_format
from turnloom._formats.base import StoredBlock
from turnloom._io.hub import HubFiles
from turnloom._io.network import cause_of, is_failed_request, remedy_for
from turnloom._io.own_files import MANIFEST, WORK, entries_of
from turnloom._io.storage import PathLike, StorageOptions
from turnloom._output.folder import Folder
from turnloom._output.migrations import manifest_of_format_2
from turnloom.errors import OutputError, SettingsError, TurnloomError

CARD = "README.md"
SKIPPED = "skipped.jsonl"
FORMAT_VERSION = 2
# What the commands rely on, besides what opening an output reads.
_KEYS = {"turnloom_version": str, "recipe": dict, "corpus": dict, "labels": list | None}
_RECIPE_KEYS = {"name": str, "settings": dict}
_CORPUS_KEYS = {"options": dict, **dict.fromkeys(["name", "description", "license", "citation"], str | None)}
_SPLIT_KEYS: dict[str, Any] = {
    "read": int,
    "written": int,
    "inputs": list,
    "labelled": bool,
    "rows_xxh3": str,
    "unit": str | None,
    "packed": bool,
    "masks": dict,
    "block_rows": int,
    **{kind.value: dict for kind in Kind},
}

Manifest = dict[str, Any]


def column_entries(columns: Sequence[Column]) -> list[dict[str, Any]]:
    names = ("name", "dtype", "shape", "pad", "raw", "pad_left", "is_tensor")
    return [{name: getattr(own, name) for name in (*names, *["feature"] * bool(own.feature))} for own in columns]


def is_inside(name: str) -> bool:
    """A path from a manifest may be deleted or uploaded, so it must not lead out of its folder."""
    path = PurePosixPath(name.replace("\\", "/"))
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts and ":" not in name


class Output:
    """A finished output. `manifest` is in today's format, and `as_stored` is what its file holds."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        where = f"{folder.name}/{MANIFEST}"
        try:
            self.as_stored: Manifest = folder.read_json(MANIFEST)
            if self.as_stored is None:
                problem = "is unfinished. Run the same build again" if folder.exists(WORK) else "is no turnloom output"
                raise OutputError(f"{folder.name} has no {MANIFEST}, so it {problem}.")
            if (version := self.as_stored["format_version"]) > FORMAT_VERSION:
                raise OutputError(f"{where} was written by a later version of turnloom. Upgrade turnloom to open it.")
            self.manifest = manifest_of_format_2(self.as_stored) if version == 1 else self.as_stored
            _check_keys(self.manifest)
            self.formats = {
                name: stored_format(self.manifest, split) for name, split in self.manifest["splits"].items()
            }
            if not all(is_inside(path) and entry["xxh3"] for path, entry in entries_of(self.manifest).items()):
                raise ValueError("a path leads out of the folder")
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise OutputError(
                f"{where} is damaged, or is not turnloom's ({cause}). Copy it again, or build into another folder."
            ) from error

    @classmethod
    def at(
        cls,
        address: PathLike,
        options: StorageOptions = None,
        config_name: str | None = None,
        revision: str | None = None,
    ) -> "Output":
        """From a folder, an fsspec address or the name of a Hub repository, which is held at one commit."""
        folder = Folder(address, options)
        if isinstance(address, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", address) and not folder.exists(""):
            folder = Folder(f"hf://datasets/{address}", options)
        with reaching(folder.name):
            if isinstance(folder.fs, HubFiles):
                folder = _pinned(folder, revision)
            elif revision is not None:
                raise SettingsError(f"{folder.name} is no Hub repository, so it has no revision. Leave that out.")
            if config_name is None and not folder.exists(MANIFEST) and folder.exists(CARD):
                names = sorted(PurePosixPath(path).name for path in _subfolders(folder))
                configs = [name for name in names if folder.exists(f"{name}/{MANIFEST}")]
                if len(configs) > 1:
                    raise SettingsError(f"{address} holds {', '.join(configs)}. Choose one with config_name.")
                config_name = next(iter(configs), None)
            return cls(folder.below(config_name) if config_name else folder)

    def choose_split(self, split: str | None) -> str:
        names = list(self.formats)
        if split is None:
            split = names[0] if len(names) == 1 else "train"
        if split not in names:
            raise SettingsError(f"{self.folder.name} has no split {split}. Choose from {', '.join(names)}.")
        return split

    def shards(self, split: str) -> list[dict[str, Any]]:
        return list(self.manifest["splits"][split]["shards"])

    def read(self, split: str, shard: dict[str, Any]) -> Iterator[Batch]:
        """The rows of one shard, or an OutputError that names it."""
        format, rows = self.formats[split], 0
        format.check_installed()
        with self._naming(shard["path"]), self.folder.open(shard["path"]) as source:
            self._check_unchanged(shard)
            for batch in format.read(source):
                rows += batch_rows(format.stored_columns(), batch)
                yield batch
            if rows != shard["rows"]:
                raise ValueError(f"it has {rows:,} rows, not {shard['rows']:,}")

    def why_no_blocks(self, split: str) -> str | None:
        """What keeps `read_block` from working, with a remedy."""
        found_by = self.formats[split].blocks_by
        if found_by is None:
            return "is compressed as a whole. Build it again without compression"
        if found_by == "mapping" and not self.folder.is_local:
            return "holds remote .pt files. Copy it to this machine, or build it as Parquet"
        if found_by == "offsets" and not all("block_ends" in shard for shard in self.shards(split)):
            return "does not record where its blocks are. Build it again"
        return None

    def blocks(self, split: str, shard: dict[str, Any]) -> list[StoredBlock]:
        size = self.manifest["splits"][split]["block_rows"]
        starts = range(0, shard["rows"], size)
        offsets = [0, *shard.get("block_ends", [0] * len(starts))]
        return [
            StoredBlock(number, range(start, min(start + size, shard["rows"])), range(*offsets[number : number + 2]))
            for number, start in enumerate(starts)
        ]

    def read_block(self, split: str, shard: dict[str, Any], block: StoredBlock) -> Batch:
        format = self.formats[split]
        with self._naming(shard["path"]), self.folder.open(shard["path"], reads_ahead=False) as source:
            self._check_unchanged(shard)
            batch = format.read_block(source, block)
            if (rows := batch_rows(format.stored_columns(), batch)) != len(block.rows):
                raise ValueError(f"its block {block.number} has {rows:,} rows, not {len(block.rows):,}")
            return batch

    def _check_unchanged(self, shard: dict[str, Any]) -> None:
        """A shard of a new build has the same name, and an open stream would hand out its rows as the old ones."""
        now = self.folder.read_json(MANIFEST)
        if now is None or entries_of(now).get(shard["path"], {}).get("xxh3") != shard["xxh3"]:
            raise OutputError(f"{self.folder.name} was built again while it was being read. Open it anew.")

    @contextlib.contextmanager
    def _naming(self, path: str) -> Iterator[None]:
        try:
            with reaching(f"{self.folder.name}/{path}"):
                yield
        except OutputError:
            raise
        except Exception as error:  # on damaged bytes, Arrow, zlib and torch raise most anything
            cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).partition("\n")[0]
            raise OutputError(f"{self.folder.name}/{path} cannot be read: {cause}. Copy or build it again.") from error


def requests_in(manifest: Manifest) -> list[dict[str, Any]]:
    """The entries that name a corpus: the manifest itself, and in a mixture each source."""
    return [manifest, *manifest.get("sources", {}).values()]


def origins_in(manifest: Manifest) -> list[tuple[str, dict[str, Any]]]:
    """The entries that say where rows came from, with titles: those of the splits, or in a mixture of their sources."""
    return [
        (f"{source} in {name}" if source else name, entry)
        for name, split in manifest["splits"].items()
        for source, entry in split.get("sources", {"": split}).items()
    ]


def _check_keys(manifest: Manifest) -> None:
    def check(entry: Mapping[str, Any], kinds: Mapping[str, Any]) -> None:
        for key, kind in kinds.items():
            if not isinstance(entry[key], kind):
                raise ValueError(f"its {key} is a {type(entry[key]).__name__}")

    check(manifest, _KEYS)
    check(manifest["recipe"], _RECIPE_KEYS)
    check(manifest["recipe"]["settings"], {"seed": int})
    for source in requests_in(manifest):
        check(source["corpus"], _CORPUS_KEYS)
    for split in manifest["splits"].values():
        check(split, _SPLIT_KEYS)


@contextlib.contextmanager
def reaching(name: str) -> Iterator[None]:
    """A request that failed is no sign of a damaged output."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FileNotFoundError | TurnloomError) or not is_failed_request(error):
            raise
        raise OutputError(f"{name} could not be read: {cause_of(error)}. {remedy_for(error)}.") from error


def _pinned(folder: Folder, revision: str | None) -> Folder:
    try:
        return Folder(folder.fs.pinned(folder.name, revision), folder.options)
    except FileNotFoundError as error:
        wanted = f"{folder.name}, revision {revision}," if revision else folder.name
        raise OutputError(f"{wanted} was not found. Check the name, and `hf auth login` if it is private.") from error


def _subfolders(folder: Folder) -> list[str]:
    return [entry["name"] for entry in folder.fs.ls(folder.root, detail=True) if entry["type"] == "directory"]
