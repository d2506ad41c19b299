"""Which corpus some files plainly are, for a command that names none."""

from collections.abc import Iterable
from pathlib import Path

from turnloom._cache.downloads import download
from turnloom._io.files import File
from turnloom._io.finding import find, is_clutter
from turnloom._io.storage import is_remote
from turnloom.builders import _CORPORA
from turnloom.builders._base.signatures import lookalikes
from turnloom.errors import InputError

_SUFFIXES = {""} | {Path(f"a{suffix}").suffix for builder in _CORPORA.values() for suffix in builder.suffixes}
_MOST_FILES = 200


def corpus_of(addresses: Iterable[str], encoding: str, cache: Path | None = None) -> str | None:
    """None unless all the files that look like a corpus look like the same one.

    Remote archives, which cannot be looked into from afar, are downloaded to the `cache`.
    """
    try:
        files = [file for address in addresses for file in _files(address, cache)]
    except (InputError, LookupError):  # reading the files names the fault
        return None
    if len(files) > 1:
        files = [file for file in files if file.path.suffix.lower() in _SUFFIXES and not is_clutter(file.path)]
    # Those that are spread over a large export stand for the rest.
    found = {lookalikes(file, encoding) for file in files[:: 1 + len(files) // _MOST_FILES]} - {()}
    # An attachment or a list of users can pass for a table of messages.
    names = [name for names in found - {("messages",)} or found for name in names]
    return names[0] if len(names) == 1 else None


def _files(address: str, cache: Path | None) -> list[File]:
    files, is_folder = find(address, None, cache)
    if is_folder and any(file.path.suffix.lower() in _SUFFIXES for file in files):
        return files
    if cache is not None and is_remote(address):
        files = [download(file, cache, fixed=False) if file.is_archive() else file for file in files]
    return [member for file in files for member in (file.members() if file.is_archive() else [file])]
