"""`turnloom.push`. Each output is a config of the repository, in a folder of that name."""

import re
import tempfile
from pathlib import Path

from huggingface_hub import HfApi

from turnloom._io.network import RequestFailed, cause_of, remedy_for, status_of
from turnloom._io.own_files import entries_of
from turnloom._io.storage import PathLike, StorageOptions
from turnloom._output.folder import Folder
from turnloom._output.hub_repository import RACES, Repository
from turnloom._output.manifest import SKIPPED, Output
from turnloom._output.secrets import check_holds_no_secret
from turnloom.errors import OutputError, SettingsError, TurnloomError


def push(
    output: PathLike,
    repo_id: str,
    *,
    config_name: str | None = None,
    private: bool = True,
    allow_secrets: bool = False,
    token: str | bool | None = None,
    storage_options: StorageOptions = None,
) -> str:
    """Upload a finished output to a Hub dataset repository, and return the repository's address.

    Args:
        output: Its folder or fsspec address.
        repo_id: Such as "me/rows".
        config_name: By default, the recipe's name. Pushing again replaces that config and leaves the others.
        private: With True, a new repository is private and a public one is refused. With False, a new one is public.
        allow_secrets: Push in public also rows that seem to hold a password, a key or a card number.
        token: By default, that of `hf auth login`.
        storage_options: For the file system of `output`.

    Example:
        turnloom.push("out", "me/ubuntu-irc")
    """
    opened = Output(Folder(output, storage_options))
    config = config_name or opened.manifest["recipe"]["name"]
    if not re.fullmatch(r"\w[\w.-]*", config):
        raise SettingsError(f"{config!r} cannot name a config. Use letters, digits, '_', '-' and '.'.")
    # The list of skipped records quotes the input and names local files, so it stays at home.
    manifest = opened.manifest | {"files": {k: v for k, v in opened.manifest["files"].items() if k != SKIPPED}}
    for path, entry in entries_of(manifest).items():
        if fault := opened.folder.fault(path, entry):
            raise OutputError(f"{opened.folder.name}/{path} {fault}. Build it again before you push.")
    if not (private or allow_secrets):
        check_holds_no_secret(opened)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            files = {path: opened.folder.local_copy(path, Path(scratch)) for path in entries_of(manifest)}
            repository = Repository(HfApi(token=token), repo_id, private)
            repository.upload(config, manifest, files)
            return repository.address
    except TurnloomError:
        raise
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        raise OutputError(f"{repo_id} could not be pushed to: {cause_of(error)}. {_remedy(error)}") from error


def _remedy(error: Exception) -> str:
    status = status_of(error)
    if status in (401, 403, 404):
        return "Check the name, and that `hf auth login` has a token that may write there."
    if status in RACES:
        return "Someone else keeps committing to it. Push again when they are done."
    if isinstance(error, RequestFailed):
        return remedy_for(error, "Check the connection, and push again") + ": what was uploaded is not sent twice."
    return "Mend that, and push again."
