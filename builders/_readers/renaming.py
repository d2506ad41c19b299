"""The option `columns`: a file's own names for what a layout calls otherwise."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from turnloom.builders._readers.values import listed, plain_name
from turnloom.errors import InputError, SettingsError


def pairs_of(columns: Any) -> dict[str, str]:
    """From a dict, or from texts such as `speaker=talker`."""
    if isinstance(columns, Mapping):
        return {str(ours): str(theirs or "") for ours, theirs in columns.items()}
    pairs = [str(item).partition("=") for item in (columns.split(",") if isinstance(columns, str) else columns or ())]
    for ours, sign, theirs in pairs:
        if not (ours.strip() and sign):
            raise SettingsError(
                f"columns (--columns) takes pairs such as speaker=who,text=words, with the file's name after each "
                f"equals sign, not {ours + sign + theirs!r}."
            )
    return {ours.strip(): theirs.strip() for ours, _, theirs in pairs}


class Renamer:
    """For one file. A name that is mapped hides the file's own column of that name."""

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self._pairs = pairs_of(columns)
        self._ours = {plain_name(ours): "" for ours in self._pairs}
        self._ours |= {plain_name(theirs): ours for ours, theirs in self._pairs.items() if theirs}
        self._seen: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def name(self, written: str) -> str:
        """An empty text for a column that is hidden."""
        if len(self._seen) < 1_000:
            self._seen[written] = None
        return self._ours.get(plain_name(written), written)

    def names(self, written: Iterable[str]) -> list[str]:
        return list(map(self.name, written))

    def record(self, record: Any) -> Any:
        """With our names for its keys, and for those of the turns in its lists."""
        if isinstance(record, list):
            return list(map(self._keys, record))
        record = self._keys(record)
        if not isinstance(record, dict):
            return record
        return {key: self.record(value) if isinstance(value, list) else value for key, value in record.items()}

    def check_found(self, file_name: str) -> None:
        """Of all the names that were seen so far."""
        seen = set(map(plain_name, self._seen))
        for ours, theirs in self._pairs.items():
            if theirs and seen and plain_name(theirs) not in seen:
                remedy = f"It has {listed(self._seen)}."
                if plain_name(ours) in seen:
                    remedy = f"The file's name comes second, as in {theirs}={ours}."
                raise InputError(f"{file_name} has no column or key {theirs!r}, which --columns names. {remedy}")

    def _keys(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {name: item for key, item in value.items() if (name := self.name(key))}
