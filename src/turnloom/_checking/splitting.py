"""`turnloom.split`."""

import math
import numbers
import re
from collections.abc import Mapping

import datasets
import numpy as np
import pyarrow as pa

from turnloom._checking.turns import TurnHashes, numbered_batches
from turnloom._core.options import check_count
from turnloom._core.ragged import Array, Ragged, bytes_of, one_chunk
from turnloom.errors import InputError, SettingsError
from turnloom.processing.toolkit.draws import combine, hash_rows, key_of
from turnloom.processing.toolkit.inputs import is_given


def split(
    data: datasets.Dataset | Mapping[str, datasets.Dataset], shares: Mapping[str, float], *, seed: int = 12345
) -> datasets.DatasetDict:
    """Divide rows into splits, so that rows which were cut from one conversation stay together.

    Rows belong together by `thread`, or else by `group`. A row with neither goes with those that have the same first
    turn of six or more words. Each split keeps the order of its rows.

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
    keys = [combine(key_of(int(seed), "split"), _conversations(batch)) for _, batch in numbered_batches(rows)]
    _, conversation, sizes = np.unique(np.concatenate(keys or [np.zeros(0)]), return_inverse=True, return_counts=True)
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


def _conversations(batch: pa.Table) -> Array:
    """A number for each row, equal for rows that belong together."""
    found, is_known = np.zeros(len(batch), np.uint64), np.zeros(len(batch), bool)
    for name in ("group", "thread"):
        if (given := is_given(batch, name)).any():
            names = one_chunk(batch[name]).cast(pa.large_string()).fill_null("")
            found, is_known = np.where(given, hash_rows(bytes_of(names)), found), is_known | given
    if is_known.all():
        return found
    hashes, is_long = TurnHashes.of(batch)
    openings = Ragged.from_lengths(hashes.values[is_long], hashes.sums(is_long)).head(1)
    return np.where(is_known, found, hash_rows(Ragged.where(openings.lengths > 0, openings, hashes)))


def _dealt(sizes: Array, shares: Array) -> Array:
    """The split of each conversation: the one in whose share of the rows its middle lies. None is left empty."""
    if len(sizes) < len(shares):
        raise InputError(
            f"These {sizes.sum():,} rows are of {len(sizes)} conversations, too few for {len(shares)} splits. "
            "Add conversations, or give the rows a column `thread` that parts them more finely."
        )
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    starts = [0]
    for owner, start in enumerate(np.searchsorted(middles, np.cumsum(shares)[:-1]), 1):
        starts.append(min(max(start, starts[-1] + 1), len(sizes) - len(shares) + owner))
    return np.repeat(np.arange(len(shares)), np.diff([*starts, len(sizes)]))
