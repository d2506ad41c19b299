"""`turnloom.split`."""

import math
import numbers
import re
from collections.abc import Mapping

import datasets
import numpy as np

from turnloom._core.draws import combine, key_of
from turnloom._core.options import check_count
from turnloom._core.ragged import Array
from turnloom.errors import InputError, SettingsError
from turnloom.processing.conversations.overlaps import conversations_of

_TOLERANCE = 0.2  # of a split's share


def split(
    data: datasets.Dataset | Mapping[str, datasets.Dataset], shares: Mapping[str, float], *, seed: int = 12345
) -> datasets.DatasetDict:
    """Divide rows into splits, so that rows which were cut from one conversation stay together.

    Rows belong together if they share a `thread` (or else a `group`), a message of a chat, or a turn of six or more
    words. Where stock phrases would join too many rows to meet the shares, the most widespread ones do not count. Each
    split keeps the order of its rows.

    Args:
        data: A `Dataset`, or a dict that holds one.
        shares: By name, each split's share of the rows. They add up to 1.
        seed: Fixes which conversations go where.

    Example:
        talks = turnloom.split(rows, {"train": 0.9, "validation": 0.1})
    """
    rows = _only_dataset(data)
    _check_shares(shares)
    check_count("seed", seed, minimum=-(1 << 63))
    keys = combine(key_of(int(seed), "split"), conversations_of(rows, max(shares.values())))
    _, conversation, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    owners = _dealt(sizes, np.array(list(shares.values()), float))[conversation]
    # Joining one dataset is the public way to give it another split's name, on which recipes' defaults depend.
    parts = {name: rows.select(np.flatnonzero(owners == owner)) for owner, name in enumerate(shares)}
    return datasets.DatasetDict(
        {
            name: datasets.concatenate_datasets([part], part.info, datasets.NamedSplit(name))
            for name, part in parts.items()
        }
    )


def _only_dataset(data: object) -> datasets.Dataset:
    if isinstance(data, Mapping) and len(data) != 1:
        raise SettingsError(f'The data already has the splits {", ".join(data)}. Pass one, such as data["train"].')
    rows = next(iter(data.values())) if isinstance(data, Mapping) else data
    if not isinstance(rows, datasets.Dataset):
        raise SettingsError(
            f"split needs a Dataset, not {type(rows).__name__}. Load it without streaming=True, and split the sources "
            "of a mixture before mixing them."
        )
    return rows


def _check_shares(shares: Mapping[str, float]) -> None:
    is_named = isinstance(shares, Mapping) and all(
        isinstance(name, str) and re.fullmatch(r"\w+", name) for name in shares
    )
    are_shares = is_named and all(isinstance(share, numbers.Real) and share > 0 for share in shares.values())
    if not (are_shares and math.isclose(sum(shares.values()), 1, abs_tol=1e-6)):
        raise SettingsError(
            f'shares must be above 0 and add up to 1, as in {{"train": 0.9, "validation": 0.1}}, not {shares!r}.'
        )


def _dealt(sizes: Array, shares: Array) -> Array:
    """The split of each conversation. None is left empty."""
    if len(sizes) < len(shares):
        raise InputError(
            f"These {sizes.sum():,} rows are of {len(sizes)} conversations, too few for {len(shares)} splits: rows "
            "that share a message or a thread count as one. Add conversations, or read a chat with split_fractions."
        )
    wanted = shares * sizes.sum()
    owners = _in_turn(sizes, shares)
    is_close = np.abs(np.bincount(owners, sizes) - wanted) <= _TOLERANCE * wanted
    return owners if is_close.all() else _largest_first(sizes, wanted.tolist())


def _in_turn(sizes: Array, shares: Array) -> Array:
    """Each goes to the split in whose share of the rows its middle lies, so that all are equally likely anywhere."""
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    starts = [0]
    for owner, start in enumerate(np.searchsorted(middles, np.cumsum(shares)[:-1]), 1):
        starts.append(min(max(start, starts[-1] + 1), len(sizes) - len(shares) + owner))
    return np.repeat(np.arange(len(shares)), np.diff([*starts, len(sizes)]))


def _largest_first(sizes: Array, lacking: list[float]) -> Array:
    """Each goes to the split that lacks the most rows, for where a large one would fill a small split by itself."""
    owners, empty = np.empty(len(sizes), np.int64), list(range(len(lacking)))
    for done, conversation in enumerate(np.argsort(-sizes, kind="stable").tolist()):
        owner = max(empty if len(empty) == len(sizes) - done else range(len(lacking)), key=lacking.__getitem__)
        owners[conversation] = owner
        lacking[owner] -= int(sizes[conversation])
        empty = [other for other in empty if other != owner]
    return owners
