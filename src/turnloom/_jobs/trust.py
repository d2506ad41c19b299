"""A manifest may be anybody's. So it names no code, and of the user's files only those that it has the hashes of."""

import os
import re
from pathlib import Path

from turnloom._core.hashing import stream_digest
from turnloom._engine.settings import load_resources, settings_of
from turnloom._output.manifest import Manifest, origins_in, requests_in
from turnloom.errors import OutputError, SettingsError
from turnloom.processing import Recipe

_LOADED = ("tokenizer", "chat_template", "vectors", "vocabulary")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def check_names(manifest: Manifest) -> None:
    """Refuse what turnloom never writes."""
    recipe, sources = manifest["recipe"], requests_in(manifest)
    for name in [recipe["name"], *(source["corpus"]["name"] for source in sources if "sources" not in source)]:
        if ":" in str(name):
            raise _refusal(f"the code {name}")
    files = [file["name"] for _, entry in origins_in(manifest) for file in entry["inputs"]]
    for setting in _LOADED:
        value = recipe["settings"].get(setting)
        if value is not None and not isinstance(value, dict):
            raise _refusal(f"the file {value}")
        if value and value.get("name") and not (setting == "tokenizer" and _HUB_NAME.fullmatch(str(value["name"]))):
            files.append(value["name"])
    for name in files:
        if not isinstance(name, str) or re.search(r"[/\\\0]|^~|^\w:|^\.{0,2}$", name):
            raise _refusal(f"the file {name}")


def check_are_its_files(manifest: Manifest, recipe: Recipe) -> None:
    """For a job that takes its files from the current folder, by the names that the manifest gives."""
    for file in (file for _, entry in origins_in(manifest) for file in entry["inputs"]):
        if not os.path.isfile(file["name"]):
            raise SettingsError(f"{file['name']} was not found in the current folder.")
        with Path(file["name"]).open("rb") as stream:
            if stream_digest(stream) != file["xxh3"]:
                raise SettingsError(f"{file['name']} is not the file that this output was made from.")
    load_resources(recipe)
    for setting in _LOADED:
        given = getattr(recipe, setting, None)
        is_file = isinstance(given, str) and os.path.exists(given)
        if is_file and settings_of(recipe)[setting] != manifest["recipe"]["settings"].get(setting):
            raise SettingsError(f"{given} is not the {setting} that this output was made with.")


def _refusal(named: str) -> OutputError:
    return OutputError(
        f"This manifest names {named}, which no manifest of turnloom's does. Nothing was run or read. "
        "If you trust it, write a job: see `turnloom run --help`."
    )
