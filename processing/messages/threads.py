"""The number of each message's thread, and the split that the thread belongs to."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import xxhash

from turnloom._core.ragged import Array, numbers


class Threads:
    """`firsts` has the row of each message's thread's first message. Both hashes are stored format: draws use them."""

    def __init__(self, messages: pa.Table, firsts: Array) -> None:
        self._messages, self._firsts = messages, firsts

    def numbers(self, rows: Array) -> Array:
        """Equal threads in two chats get two numbers."""
        firsts, inverse = np.unique(self._firsts[rows], return_inverse=True)
        groups, chats = (part.tolist() for part in np.divmod(numbers(self._messages["chat"])[firsts], 1 << 32))
        positions = numbers(self._messages["position"])[firsts].tolist()
        places = zip(self._contents(firsts), zip(groups, chats, strict=True), positions, strict=True)
        return np.array([_hash(place) >> 1 for place in places], np.int64)[inverse]

    def are_in(self, split: str, shares: Mapping[str, float]) -> Array:
        """The first message alone decides, so a thread stays in its split when a later export has more replies."""
        firsts, inverse = np.unique(self._firsts, return_inverse=True)
        points = np.array(self._contents(firsts), np.uint64) / 2**64
        return fall_in(points, split, shares)[inverse]

    def _contents(self, rows: Array) -> list[int]:
        columns = (self._messages[name].take(rows).to_pylist() for name in ("id", "speaker", "raw_text"))
        return [_hash((id or "", speaker, text.strip())) for id, speaker, text in zip(*columns, strict=True)]


def fall_in(points: Array, split: str, shares: Mapping[str, float]) -> Array:
    """Which points from 0 to 1 lie in a split's share."""
    owners = np.searchsorted(np.cumsum(list(shares.values()))[:-1], points, "right")
    return np.asarray(owners == list(shares).index(split))


def _hash(value: object) -> int:
    return xxhash.xxh3_64_intdigest(ascii(value).encode())
