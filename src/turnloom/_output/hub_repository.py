"""Commits to a Hub repository, in such an order that a reader never sees half an output."""

import copy
import io
import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from turnloom._core.hashing import digest, stream_digest
from turnloom._io import network
from turnloom._io.hub import hub_request
from turnloom._io.own_files import MANIFEST, entries_of
from turnloom._output.card import local_card
from turnloom._output.hub_card import merged_card
from turnloom._output.manifest import CARD, Manifest
from turnloom.errors import OutputError

_COMMIT_FILES = 100  # as the Hub advises, since a larger commit may time out
RACES = (409, 412)  # another commit came first


class Repository:
    """Each step reads the latest commit and commits on top of it, so it can be run again after any failure."""

    def __init__(self, api: HfApi, repo_id: str, private: bool) -> None:
        create = partial(api.create_repo, repo_id, repo_type="dataset", private=private, exist_ok=True)
        created = hub_request(create, repo_id)
        self._api, self._id, self.address = api, created.repo_id, str(created)
        self._commit_id, self._files = "", set[str]()
        if hub_request(self._refresh, self._id) and private:
            raise OutputError(
                f"{self._id} is public, so nothing was uploaded. Push to another repository, or if anyone may see "
                "these rows, pass --public (private=False)."
            )

    def upload(self, config: str, manifest: Manifest, files: Mapping[str, Path]) -> None:
        """The manifest and the card change in one commit. Shards that do not fit in it go before, to new paths."""
        last: dict[str, Path | bytes] = dict(files)
        early: dict[str, Path | bytes] = {}
        if len(files) + 2 > _COMMIT_FILES:
            manifest, moved, last[CARD] = _with_own_folder(manifest)
            early = {f"{config}/{moved[path]}": last.pop(path) for path in moved}
        last[MANIFEST] = json.dumps(manifest, indent=2).encode()
        last = {f"{config}/{path}": content for path, content in last.items()}
        wanted, stale = early.keys() | last.keys(), set[str]()

        def add_early() -> bool:
            self._planned(config, manifest, wanted)  # to refuse before anything is uploaded
            missing = sorted(early.keys() - self._files)[:_COMMIT_FILES]
            return self._commit(f"Upload shards of {config}", {path: early[path] for path in missing}, [])

        def switch() -> bool:
            card, outdated = self._planned(config, manifest, wanted)
            stale.update(outdated)
            room = _COMMIT_FILES - len(last) - 1
            return self._commit(f"Upload {config}", last | {CARD: card}, sorted(outdated)[:room])

        def remove_stale() -> bool:
            return self._commit(f"Remove old shards of {config}", {}, sorted(stale & self._files)[:_COMMIT_FILES])

        while early and self._step(add_early):
            pass
        self._step(switch)
        while stale and self._step(remove_stale):
            pass

    def _planned(self, config: str, manifest: Manifest, wanted: set[str]) -> tuple[bytes, set[str]]:
        """The repository's new card, and the files that are no longer wanted."""
        ours = self._ours(config)
        if taken := sorted((wanted & self._files) - ours):
            raise OutputError(f"{self._id}/{taken[0]} was not pushed by turnloom. Choose another --config-name.")
        return merged_card(self._text_of(CARD), config, manifest, self._files).encode(), ours - wanted

    def _step(self, step: Callable[[], bool]) -> bool:
        def on_latest() -> bool:
            self._refresh()
            return step()

        return hub_request(on_latest, self._id, also=RACES)

    def _refresh(self) -> bool:
        """Returns whether the repository is public."""
        info = self._api.dataset_info(self._id, timeout=network.SILENCE_SECONDS)
        self._commit_id = str(info.sha)
        self._files = set(self._api.list_repo_files(self._id, repo_type="dataset", revision=info.sha))
        return info.private is False

    def _commit(self, message: str, added: Mapping[str, Path | bytes], removed: list[str]) -> bool:
        """Returns whether there was anything to commit."""
        operations = [*map(CommitOperationDelete, removed), *map(CommitOperationAdd, added, added.values())]
        if operations:
            commit = partial(self._api.create_commit, repo_type="dataset", parent_commit=self._commit_id)
            commit(self._id, operations, commit_message=f"{message} with turnloom")
        return bool(operations)

    def _text_of(self, path: str) -> str:
        if path not in self._files:
            return ""
        copy = self._api.hf_hub_download(self._id, path, repo_type="dataset", revision=self._commit_id)
        return Path(str(copy)).read_text("utf-8")

    def _ours(self, config: str) -> set[str]:
        """The files that earlier pushes of this config wrote, those that broke off included."""
        try:
            listed = {
                f"{config}/{path}"
                for path in [*entries_of(json.loads(self._text_of(f"{config}/{MANIFEST}"))), MANIFEST]
            }
        except (ValueError, LookupError, TypeError, AttributeError):  # none, or someone else's
            listed = set()
        folders = "__data-[0-9a-f]+|data" if listed else "__data-[0-9a-f]+"
        shard = re.compile(rf"{re.escape(config)}/({folders})/\w+-\d{{5,}}-of-\d{{5,}}\.[\w.]+")
        return {path for path in self._files if path in listed or shard.fullmatch(path)}


def _with_own_folder(manifest: Manifest) -> tuple[Manifest, dict[str, str], bytes]:
    """With the shards in a folder named after their content; each one's new path; and the card that names those.

    `datasets` passes over a folder whose name starts with two underscores, until a card names it.
    """
    manifest = copy.deepcopy(manifest)
    shards = [shard for split in manifest["splits"].values() for shard in split["shards"]]
    folder, moved = f"__data-{digest(shards)[:16]}", {}
    for shard in shards:
        moved[shard["path"]] = f"{folder}/{PurePosixPath(shard['path']).name}"
        shard["path"] = moved[shard["path"]]
    card = local_card(manifest).encode()
    manifest["files"][CARD] = {"bytes": len(card), "xxh3": stream_digest(io.BytesIO(card))}
    return manifest, moved, card
