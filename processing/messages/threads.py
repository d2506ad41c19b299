"""The number of each message's thread, and the split that the thread belongs to."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import xxhash

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, numbers
from turnloom.processing.messages.neighbours import THREAD_TURNS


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

    def splits(self, shares: Mapping[str, float]) -> Array:
        """The first message alone decides, so a thread stays in its split when a later export has more replies."""
        firsts, inverse = np.unique(self._firsts, return_inverse=True)
        points = np.array(self._contents(firsts), np.uint64) / 2**64
        return splits_of(points, shares)[inverse]

    def _contents(self, rows: Array) -> list[int]:
        columns = (self._messages[name].take(rows).to_pylist() for name in ("id", "speaker", "raw_text"))
        return [_hash((id or "", speaker, text.strip())) for id, speaker, text in zip(*columns, strict=True)]


def first_rows(given: Array, inferred: Array) -> Array:
    """The first message of each one's thread, from two kinds of parents.

    A tree of given links is one thread, whatever is inferred around it, so that its split depends on no model. An
    inferred link starts a new thread where that one is long, or a chat of two would be one thread.
    """
    firsts, is_root = np.arange(len(given)), np.bincount(given[given >= 0], minlength=len(given)) > 0
    _follow(given, np.where(is_root, -1, inferred), firsts)
    return firsts


@kernel
def _follow(given: Array, inferred: Array, firsts: Array) -> None:
    sizes = np.zeros(len(given), np.int64)
    for at in range(len(given)):
        if given[at] >= 0:
            firsts[at] = firsts[given[at]]
        elif inferred[at] >= 0 and sizes[firsts[inferred[at]]] < THREAD_TURNS:
            firsts[at] = firsts[inferred[at]]
        sizes[firsts[at]] += 1


def splits_of(points: Array, shares: Mapping[str, float]) -> Array:
    """The number of the split in whose share each point from 0 to 1 lies."""
    return np.asarray(np.searchsorted(np.cumsum(list(shares.values()))[:-1], points, "right"))


def _hash(value: object) -> int:
    return xxhash.xxh3_64_intdigest(ascii(value).encode())
