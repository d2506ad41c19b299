"""`turnloom.mix`, and the shares that it gives to the sources of a split."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from turnloom._core.columns import Column
from turnloom._core.inputs import Rows
from turnloom._core.options import check_count
from turnloom._engine.splits import Data, named_splits
from turnloom.errors import SettingsError

SOURCE_INDEX = Column("source_index")

_MOST_ROWS = 1 << 31  # so that the product of two positions fits 64 bits


@dataclass(frozen=True)
class Mixture:
    """What `mix` returns. It holds no rows of its own."""

    sources: Mapping[str, Mapping[str, Rows]]
    weights: Mapping[str, float] | None
    rows: int | None
    is_dict: bool  # some source was a dict of splits


def mix(sources: Mapping[str, Data], weights: Mapping[str, float] | None = None, *, rows: int | None = None) -> Mixture:
    """Put corpora together for `stream`, `prepare` or `build`. Each is encoded alone, and has its own negatives.

    Args:
        sources: By name, a dataset or a dict of splits. A row's `source_index` is its source's place here.
        weights: By name, each source's share of the training rows. Without them, every row comes once an epoch.
        rows: Training rows in an epoch. By default, as many as the sources have together.

    Example:
        both = turnloom.mix({"ubuntu": ubuntu, "irc": irc}, weights={"ubuntu": 3, "irc": 1})
    """
    if not isinstance(sources, Mapping) or not sources or not all(isinstance(name, str) for name in sources):
        raise SettingsError('Give the sources by name, as in turnloom.mix({"ubuntu": ubuntu, "irc": irc}).')
    for name, data in sources.items():
        if not all(isinstance(split, Rows) for split in named_splits(data).values()):
            raise SettingsError(
                f"The source {name} must be a dataset or a dict of them, such as turnloom.load_dataset returns."
            )
    check_count("rows", rows)
    if rows is not None and rows > _MOST_ROWS:
        raise SettingsError(f"rows must be at most {_MOST_ROWS:,}. Train for more epochs.")
    named = {name: named_splits(data) for name, data in sources.items()}
    is_dict = any(isinstance(data, Mapping) for data in sources.values())
    if not is_dict and len({split for splits in named.values() for split in splits}) > 1:
        # Single datasets make one split, whatever their files were called.
        named = {name: {"train": data} for name, data in sources.items()}
    return Mixture(named, None if weights is None else _checked(weights, list(sources)), rows, is_dict)


def _checked(weights: Mapping[str, float], names: list[str]) -> dict[str, float]:
    if not isinstance(weights, Mapping) or set(weights) != set(names):
        raise SettingsError(f"weights must be a dict with a number for each of {', '.join(names)}, not {weights!r}.")
    for name, weight in weights.items():
        if not isinstance(weight, numbers.Real) or not 0 <= weight < math.inf:
            raise SettingsError(f"The weight of {name} must be a number from 0 up, not {weight!r}.")
    if not any(weights.values()):
        raise SettingsError("All weights are 0. Give at least one source a share.")
    return {name: float(weights[name]) for name in names}


class MixtureShares(NamedTuple):
    """How the sources that have one split share it."""

    names: tuple[str, ...]
    indices: tuple[int, ...]  # among all sources of the mixture
    weights: tuple[float, ...] | None = None
    rows: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.weights is None and self.rows is None

    def shares(self, sizes: Sequence[int]) -> list[int]:
        """The rows that each source gives to an epoch. Those that rounding leaves go to the largest remainders."""
        if self.is_whole or not any(sizes):
            return list(sizes)
        weights, total = [Fraction(weight) for weight in self.weights or sizes], self.rows or sum(sizes)
        for name, weight, size in zip(self.names, weights, sizes, strict=True):
            if weight and not size:
                raise SettingsError(
                    f"The source {name} has a weight, but gives no rows. Check its data, or weigh it 0."
                )
        exact = [total * weight / sum(weights) for weight in weights]
        shares = [math.floor(share) for share in exact]
        by_remainder = sorted(range(len(shares)), key=lambda source: shares[source] - exact[source])
        for source in by_remainder[: total - sum(shares)]:
            shares[source] += 1
        return shares
