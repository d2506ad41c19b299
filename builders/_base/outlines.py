"""The shape of a file's first records, by which its format is known."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from turnloom._core.roles import json_text, parsed
from turnloom._io.files import File
from turnloom._io.text import open_text
from turnloom.builders._readers.columnar import columnar_rows, is_columnar
from turnloom.builders._readers.json_records import JSON_START
from turnloom.builders._readers.renaming import Renamer
from turnloom.builders._readers.values import plain_name
from turnloom.builders._readers.workbooks import sheets_of

_TOKEN = re.compile(r'"((?:[^"\\]++|\\.)*+)(?:"\s*(:)?|\Z)|[\[\]{}]|[\w.-]+', re.DOTALL)
_TOP_ROWS, _DEEPEST, _MOST_TOKENS = 20, 8, 200_000


class Outline(NamedTuple):
    """
    Attributes:
        head: The start of the file. Rows of Parquet are written as JSON, and those of a workbook with tabs.
        paths: For JSON, the start of the first value at each place in a record, such as "messages[].role": "user".
        is_list: Whether the JSON starts with a list.
        headers: Each line that may be a header, as it is written. For JSON, there is one, of the records' keys.
    """

    head: str
    paths: dict[str, str]
    is_list: bool
    headers: list[list[str]]

    def keys_in(self, prefix: str) -> set[str]:
        """Those of the objects at a place, such as "messages[]." or ""."""
        return {re.split(r"[.\[]", path[len(prefix) :])[0] for path in self.paths if path.startswith(prefix)}


def outline_of(file: File, encoding: str, renamer: Renamer, size: int) -> Outline:
    head = _head(file, encoding, size)
    if JSON_START.match(head):
        return _json_outline(head, renamer)
    lines = re.split("\r\n?|\n", head.strip())[: None if file.is_workbook else _TOP_ROWS]
    return Outline(head, {}, False, [[cell.strip('" ') for cell in re.split("[,;|\t]", line)] for line in lines])


def _head(file: File, encoding: str, size: int) -> str:
    if file.is_workbook:
        with sheets_of(file) as sheets:
            tops = [cells for rows in sheets.values() for _, cells in itertools.islice(rows(), _TOP_ROWS)]
        return "\n".join("\t".join(" ".join(cell.split()) for cell in cells) for cells in tops)
    if is_columnar(file):
        with contextlib.closing(columnar_rows(file, is_a_look=True)) as rows:
            return "\n".join(map(json_text, itertools.islice(rows, 3)))[:size]
    with open_text(file, encoding) as (text, _):
        return text.read(size)


def _json_outline(head: str, renamer: Renamer) -> Outline:
    """The head may end anywhere, so it is scanned and not parsed. Records in a list or under `data` count as such."""
    paths, written = dict[str, str](), dict[str, None]()
    for steps, value in _values(head):
        steps = steps[1:] if steps[:1] == [None] else steps
        steps = steps[2:] if steps[1:2] == [None] and plain_name(steps[0] or "") == "data" else steps
        if steps and steps[0] is not None:
            written[steps[0]] = None
        path = "".join("[]" if step is None else f".{plain_name(renamer.name(step))}" for step in steps)
        if not paths.get(path := path.removeprefix(".")):
            paths[path] = "" if value == "null" else value
    return Outline(head, paths, head.lstrip().startswith("["), [list(written)])


def _values(head: str) -> Iterator[tuple[list[str | None], str]]:
    """With the keys that lead to each. None stands for a list, and a container's own value is empty."""
    steps: list[str | None] = []
    for token in itertools.islice(_TOKEN.finditer(head), _MOST_TOKENS):
        text = token[0]
        if text in "]}":
            del steps[-1:]
        elif token[2]:
            steps[-1:] = [_unescaped(token[1])]
        else:
            if 0 < len(steps) <= _DEEPEST and steps[-1] != "":
                yield steps.copy(), "" if text in "[{" else (text if token[1] is None else token[1])[:200]
            steps += {"[": [None], "{": [""]}.get(text, [])  # type: ignore[arg-type]


def _unescaped(key: str) -> str:
    found = parsed(f'["{key}"]') if "\\" in key else key
    return str(found[0]) if isinstance(found, list) else key
