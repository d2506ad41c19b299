"""Counts of what was skipped, cut or changed.

A count travels as a column or a key named "KIND:reason". Only this module spells such names or takes them apart.
"""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    SKIPPED = "skipped"
    TRUNCATED = "truncated"
    CHANGED = "changed"
    COUNTED = "counts"


_TARGETS, _UNKNOWN = " targets", "unknown "


def skipped(reason: str) -> str:
    """Name a column of flags for the rows that `encode` drops, or a reader's count of dropped records.

    Args:
        reason: A short, fixed phrase. The manifest lists the count under it.

    Example:
        pa.table({"ids": ids.to_arrow(), skipped("empty text"): ids.lengths == 0})
    """
    return f"{Kind.SKIPPED}:{reason}"


def truncated(reason: str) -> str:
    """Name a count of rows that were cut, as in `truncated("too many tokens")`. See `skipped`."""
    return f"{Kind.TRUNCATED}:{reason}"


def changed(reason: str) -> str:
    """Name a count of things that were altered, as in `changed("speakers renumbered")`. See `skipped`."""
    return f"{Kind.CHANGED}:{reason}"


def counted(what: str) -> str:
    """Name any other count, as in `counted("tokens")`. See `skipped`."""
    return f"{Kind.COUNTED}:{what}"


def targets_of(objective: str) -> str:
    return counted(objective + _TARGETS)


def objective_of(name: str) -> str | None:
    """The reverse of `targets_of`, and None for any other name."""
    is_of_targets = kind_of(name) is Kind.COUNTED and name.endswith(_TARGETS)
    return name.partition(":")[2].removesuffix(_TARGETS) if is_of_targets else None


def unknown_among(what: str) -> str:
    """Of those `counted(what)`, the ones that the vocabulary lacks."""
    return counted(_UNKNOWN + what)


def kind_of(name: str) -> Kind | None:
    """None for a name that is no count."""
    prefix, colon, _ = name.partition(":")
    return Kind(prefix) if colon and prefix in tuple(Kind) else None


class Counts(Counter[str]):
    """Numbers by the names above. Add to them with `update`, which unlike `+` keeps the zeros."""

    @classmethod
    def from_manifest(cls, split: Mapping[str, Any]) -> "Counts":
        return cls({f"{kind}:{reason}": number for kind in Kind for reason, number in split[kind].items()})

    def add(self, name: str, number: Any) -> None:
        """A count of 0 is not listed."""
        if number:
            self[name] += int(number)

    def of(self, kind: Kind) -> dict[str, int]:
        """By reason, in order. A loss that never happened is left out."""
        return {
            name.partition(":")[2]: int(number)
            for name, number in sorted(self.items())
            if kind_of(name) is kind and (number or kind is Kind.COUNTED)
        }

    def by_kind(self) -> dict[str, dict[str, int]]:
        """As the manifest holds them."""
        return {kind.value: self.of(kind) for kind in Kind}

    def in_words(self) -> str:
        """What was lost or altered, in one line; empty if nothing was."""
        losses = (Kind.SKIPPED, Kind.TRUNCATED, Kind.CHANGED)
        return "; ".join(f"{kind} {number:,} ({reason})" for kind in losses for reason, number in self.of(kind).items())

    def targets(self) -> dict[str, int]:
        """By objective."""
        return {objective: int(self[name]) for name in sorted(self) if (objective := objective_of(name))}

    def unknown_shares(self) -> dict[str, float]:
        """Such as {"tokens": 0.02}."""
        found = self.of(Kind.COUNTED)
        return {
            what: self[unknown_among(what)] / max(number, 1)
            for what, number in found.items()
            if unknown_among(what) in self
        }
