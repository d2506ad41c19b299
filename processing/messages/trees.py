"""Reply trees, and the turns of the conversation that a reply ends."""

import numpy as np

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, offsets_of


class Trees:
    """From each message's parent, an earlier row or -1.

    `hints` are parents that are likely and not sure. They lead to more context, and are no part of a tree.
    """

    def __init__(self, parents: Array, hints: Array) -> None:
        self.parents, self._ancestors = parents, np.where(parents >= 0, parents, hints)
        replies = np.flatnonzero(self.parents >= 0)
        sizes = np.bincount(self.parents[replies], minlength=len(parents))
        self._children = Ragged(replies[np.argsort(self.parents[replies], kind="stable")], offsets_of(sizes))
        self._marks = np.zeros(len(parents), bool)

    def around(self, replies: Array, limit: int) -> Ragged:
        """Each reply and its parent; then, as room allows, the nearest fork, more ancestors and the latest branches.

        With parents [-1, 0, 1, 1], reply 3 gives [1, 2, 3] for a limit of 3 and [0, 1, 2, 3] for a limit of 4.
        The work depends on the limit, and not on the size of the tree.
        """
        limit = min(limit, len(self.parents))
        turns, sizes = np.full((len(replies), limit), len(self.parents)), np.zeros(len(replies), np.int64)
        _choose(replies, self._ancestors, self._children.values, self._children.offsets, self._marks, turns, sizes)
        turns.sort()
        return Ragged.from_lengths(turns[np.arange(limit) < sizes[:, None]], sizes)


def pruned(parents: Array, has_text: Array) -> Array:
    """A message with no text keeps its link only above a reply with text."""
    parents = parents.astype(np.int64)
    _prune(parents, has_text.copy())
    return parents


def are_linked(parents: Array) -> Array:
    """Whether each has a parent or a reply."""
    return np.asarray((parents >= 0) | (np.bincount(parents[parents >= 0], minlength=len(parents)) > 0))


@kernel
def _prune(parents: Array, is_needed: Array) -> None:
    for at in range(len(parents) - 1, -1, -1):
        if not is_needed[at]:
            parents[at] = -1
        elif parents[at] >= 0:
            is_needed[parents[at]] = True


@kernel
def _choose(
    replies: Array, parents: Array, children: Array, offsets: Array, is_chosen: Array, turns: Array, sizes: Array
) -> None:
    """`cursors` holds, for each chosen turn, the place in `children` after its latest child that is still free."""
    limit = turns.shape[1]
    cursors = np.zeros(limit, np.int64)
    for row in range(len(replies)):
        reply, size, turn = replies[row], 0, replies[row]
        while size < limit and turn >= 0:
            turns[row, size], is_chosen[turn], cursors[size] = turn, True, _before(children, offsets, turn, reply)
            size, turn = size + 1, parents[turn]
        # MPC-BERT's two tree objectives need a turn with two replies, so one fork comes before far ancestors.
        fork = -1
        for step in range(1, min(size, limit - 1)):
            fork = _latest_free(children, offsets, is_chosen, turns[row, step], cursors, step)
            if fork >= 0:
                break
        if fork >= 0 and size == limit:
            size -= 1
            is_chosen[turns[row, size]] = False
        turn = fork
        while size < limit:
            for step in range(size if turn < 0 else 0):
                turn = max(turn, _latest_free(children, offsets, is_chosen, turns[row, step], cursors, step))
            if turn < 0:
                break
            turns[row, size], is_chosen[turn], cursors[size] = turn, True, _before(children, offsets, turn, reply)
            size, turn = size + 1, -1
        sizes[row] = size
        for step in range(size):
            is_chosen[turns[row, step]] = False


@kernel
def _before(children: Array, offsets: Array, turn: int, reply: int) -> int:
    """The place in `children` after the turn's last child that is earlier than the reply."""
    low, high = offsets[turn], offsets[turn + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if children[middle] < reply else (low, middle)
    return low  # type: ignore[no-any-return]


@kernel
def _latest_free(children: Array, offsets: Array, is_chosen: Array, turn: int, cursors: Array, step: int) -> int:
    while cursors[step] > offsets[turn] and is_chosen[children[cursors[step] - 1]]:
        cursors[step] -= 1
    return children[cursors[step] - 1] if cursors[step] > offsets[turn] else -1
