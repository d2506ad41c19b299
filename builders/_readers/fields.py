"""A record whose keys are ticked off as they are read, so that the rest can be named or refused."""

from collections.abc import Callable
from typing import Any

from turnloom.builders._readers.values import plain_name, shown
from turnloom.errors import RecordError


class Fields:
    """Keys are asked for in plain form. A null is no value: a table has one wherever another row has the key."""

    def __init__(self, record: Any) -> None:
        if not isinstance(record, dict):
            raise RecordError("wrong type", f"expected an object, found {shown(record)}")
        self._left = {plain_name(key): (key, value) for key, value in record.items() if value is not None}

    def get(self, *names: str) -> Any:
        return next((self._left[name][1] for name in names if name in self._left), None)

    def take(self, *names: str, where: Callable[[Any], object] | None = None) -> Any:
        """The value under the first of the names that has a fitting one, or None."""
        for name in names:
            if name in self._left and (where is None or where(self._left[name][1])):
                return self._left.pop(name)[1]
        return None

    def need(self, *names: str) -> Any:
        if (value := self.take(*names)) is None:
            raise RecordError("missing field", f"{names[0]} is missing")
        return value

    def add(self, inner: dict[str, Any]) -> None:
        """The keys of an object that wraps a part of the record."""
        self._left |= Fields(inner)._left

    @property
    def names(self) -> set[str]:
        return set(self._left)

    @property
    def left(self) -> dict[str, Any]:
        """Under the keys as they are written."""
        return dict(self._left.values())
