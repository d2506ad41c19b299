"""Which corpus some files are, for a command or a call that names none."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from turnloom._cache.downloads import download
from turnloom._io.files import File
from turnloom._io.finding import find, is_clutter
from turnloom._io.storage import is_remote
from turnloom._io.text import BAD_BYTE, undecodable
from turnloom.builders import _CORPORA
from turnloom.builders._base.outlines import outline_of
from turnloom.builders._base.signatures import lookalikes
from turnloom.builders._readers.json_records import JSON_START
from turnloom.builders._readers.renaming import Renamer
from turnloom.builders._readers.values import listed, shown
from turnloom.errors import InputError

_SUFFIXES = {""} | {Path(f"a{suffix}").suffix for builder in _CORPORA.values() for suffix in builder.suffixes}
_MOST_FILES, _TITLE_LINES = 200, 5
_ANY_TABLE = {("messages",), ("conversations",)}


def files_at(addresses: Iterable[str], cache: Path | None = None) -> list[File]:
    """Those that may be data. Remote archives, which cannot be looked into from afar, are downloaded to the `cache`."""
    files = [file for address in addresses for file in _files(address, cache)]
    kept = [file for file in files if file.path.suffix.lower() in _SUFFIXES and not is_clutter(file.path)]
    return kept or [file for file in files if not is_clutter(file.path)] or files


def corpora_of(files: Sequence[File], encoding: str, columns: Sequence[str] = ()) -> list[str]:
    """Several, if the files differ or corpora share their format."""
    # Those that are spread over a large export stand for the rest.
    found = dict.fromkeys(lookalikes(file, encoding, columns) for file in files[:: 1 + len(files) // _MOST_FILES])
    kinds = [names for names in found if names]
    # An attachment or a list of users can pass for a table.
    return list(
        dict.fromkeys(name for names in [own for own in kinds if own not in _ANY_TABLE] or kinds for name in names)
    )


def corpus_of(
    files: Sequence[File],
    encoding: str,
    columns: Sequence[str] = (),
    usual: str | None = None,
    reads_as_usual: Callable[[], bool] = lambda: False,
) -> str:
    """`usual` is the recipe's own corpus. It settles a tie, and is right for other files only if it can read them."""
    names = corpora_of(files, encoding, columns)
    if usual and (usual in names or [usual.partition("/")[0]] == names):
        return usual
    if len(names) == 1 and names[0] not in ("messages", "conversations"):
        return names[0]
    if usual and reads_as_usual():
        return usual
    if len(names) > 1:
        raise InputError(f"{files[0].name} looks like {' or '.join(names)}. Choose one, as in --corpus {names[0]}.")
    if names:
        return names[0]
    raise _unknown(files, encoding, columns)


def _unknown(files: Sequence[File], encoding: str, columns: Sequence[str]) -> InputError:
    """What keeps a file from being read at all is raised here."""
    file = files[0]
    for own in files[:_MOST_FILES]:
        with contextlib.suppress(InputError):
            outline_of(own, encoding, Renamer(), 1)
            file = own
            break
    outline, renamer = outline_of(file, encoding, Renamer(), 1 << 16), Renamer(columns)
    if BAD_BYTE in outline.head:
        line = outline.head.count("\n", 0, outline.head.index(BAD_BYTE)) + 1
        return InputError(f"{file.name}, line {line}: {undecodable(encoding)}.")
    first, *lines = outline.head.strip().splitlines()[:_TITLE_LINES] or [""]
    if not outline.paths and any(map(JSON_START.match, lines)):
        return InputError(f"{file.name}, line 1: {shown(first)} is not JSON. Remove what stands around the JSON.")
    names = max(outline.headers, key=lambda cells: sum(0 < len(cell) < 40 for cell in cells), default=[])
    if len(names) < 2 and not outline.paths:
        return InputError(
            f"{file.name} is of no format that turnloom knows: it starts with {shown(first)}. Save it as a table with "
            "the columns speaker and text, or name its corpus with --corpus. `turnloom list` has them all."
        )
    renamer.names([*names, *re.findall(r"\w+", " ".join(outline.paths))])
    renamer.check_found(file.name)
    return InputError(
        f"{file.name} is of no format that turnloom knows. Its {'keys' if outline.paths else 'columns'} are "
        f"{listed(names) or 'none'}. Say what they hold: --columns speaker=NAME,text=NAME for a message in each row, "
        "--columns question=NAME,answer=NAME for pairs, or --columns messages=NAME for a list of turns."
    )


def _files(address: str, cache: Path | None) -> list[File]:
    files, is_folder = find(address, None, cache)
    if is_folder and any(file.path.suffix.lower() in _SUFFIXES and not is_clutter(file.path) for file in files):
        return files
    if cache is not None and is_remote(address):
        files = [download(file, cache, fixed=False) if file.is_archive() else file for file in files]
    return [member for file in files for member in (file.members() if file.is_archive() else [file])] or files
