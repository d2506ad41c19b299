"""Which rows have so much in common that they must be in one split."""

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.draws import combine, hash_rows
from turnloom._core.inputs import is_given
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, bytes_of, numbers, one_chunk
from turnloom.processing.conversations.cut_ids import read_cut_ids
from turnloom.processing.conversations.turn_hashes import TurnHashes, numbered_batches

_SPREADS = (np.inf, 100, 30, 10, 4)  # in how many conversations a long turn may be, and still join them


def conversations_of(rows: datasets.Dataset, largest_share: float) -> Array:
    """A number for each row, equal for rows that belong together. It does not depend on the rows' order."""
    keys, messages, turns = [np.zeros(0, np.uint64)], [_links()], [_links()]
    for start, batch in numbered_batches(rows):
        hashes = TurnHashes.of(batch)
        keys.append(_threads(batch, hashes))
        messages.append(_links(*_messages(batch, hashes), start))
        turns.append(_links(*_long_turns(batch, hashes), start))
    own, thread = np.unique(np.concatenate(keys), return_inverse=True)
    by_message = _joined(np.arange(len(own)), thread, np.hstack(messages))
    turn_links = np.hstack(turns)
    pairs = np.unique(np.stack([turn_links[1], by_message[thread[turn_links[0]]]]), axis=1)
    distinct, spreads = np.unique(pairs[0], return_counts=True)
    spread = spreads[distinct.searchsorted(turn_links[1])]
    room = max(largest_share * len(rows), np.bincount(by_message[thread]).max(initial=0))
    for most in _SPREADS:
        joined = _joined(by_message, thread, turn_links[:, spread <= most])[thread]
        if np.bincount(joined).max(initial=0) <= room:
            break
    return np.asarray(own[joined])


def _links(rows: Array | None = None, hashes: Array | None = None, start: int = 0) -> Array:
    """A matrix of two lines: a row's number, and below it the hash of something that the row holds."""
    if rows is None or hashes is None:
        return np.zeros((2, 0), np.int64)
    return np.stack([start + rows, hashes.view(np.int64)])


def _threads(batch: pa.Table, turns: TurnHashes) -> Array:
    """A hash of each row's thread, or else of its group, or else of all its turns."""
    found = hash_rows(turns.hashes)
    for name in ("group", "thread"):
        if (given := is_given(batch, name)).any():
            names = one_chunk(batch[name]).cast(pa.large_string()).fill_null("")
            found = np.where(given, hash_rows(bytes_of(names)), found)
    return found


def _messages(batch: pa.Table, turns: TurnHashes) -> tuple[Array, Array]:
    """The turns of rows that were cut from a chat. However short, one is known by its position and its text."""
    rows, chats, positions = read_cut_ids(batch, turns.hashes.lengths)
    texts, places = turns.hashes.take(rows), chats[positions.rows] << 32 | positions.values
    return rows[texts.rows], combine(texts.values, places.astype(np.uint64))


def _long_turns(batch: pa.Table, turns: TurnHashes) -> tuple[Array, Array]:
    """Less the false responses, which a corpus draws from all its other conversations."""
    hashes, counts = turns.hashes, turns.is_long.copy()
    if {"label", "utterances"} <= set(batch.column_names) and pa.types.is_integer(batch["label"].type):
        is_false = (numbers(batch["label"].fill_null(1)) == 0) & (hashes.lengths > 0)
        counts[hashes.offsets[1:][is_false] - 1] = False
    return hashes.rows[counts], hashes.values[counts]


def _joined(roots: Array, thread: Array, links: Array) -> Array:
    """For each thread, the lowest one that it is connected with, by `roots` or by rows that hold the same hash."""
    rows, hashes = links[:, np.argsort(links[1])]
    same, roots = np.flatnonzero(hashes[1:] == hashes[:-1]), roots.copy()
    _unite(roots, thread[rows[same]], thread[rows[same + 1]])
    return roots


@kernel
def _unite(parents: Array, firsts: Array, seconds: Array) -> None:
    """Union-find, in which a parent is never above its child. In the end, every parent is a root."""
    for edge in range(len(firsts)):
        one, other = _root(parents, firsts[edge]), _root(parents, seconds[edge])
        parents[max(one, other)] = min(one, other)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


@kernel
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
