"""The reply graph of GIFT (Gu et al., ACL 2023), as the edge from each turn to each token's turn."""

import numpy as np

from turnloom._core.columns import Batch, Column
from turnloom._core.ragged import Array
from turnloom._core.recipe import Row

EDGES, LENGTHS = "reply_mask_utr2word_flatten", "utr_lens"
_REPLIES, _IS_REPLIED_TO, _SELF = 1, 2, 3


def graph_columns(turns: int, width: int) -> list[Column]:
    return [Column(EDGES, "int8", (turns * width,)), Column(LENGTHS, shape=(turns,))]


def graph_of(parents: Array, present: Array, lengths: Array, width: int) -> Batch:
    """All three are row by turn. `lengths` count the special tokens that belong to each turn."""
    rows, turns = parents.shape
    replies = parents[:, :, None] == np.arange(turns)
    edges = np.zeros((rows, turns, turns + 1), np.int8)  # the last of a turn's edges leads to the padding
    edges[:, :, :turns] = _REPLIES * replies + _IS_REPLIED_TO * replies.transpose(0, 2, 1)
    edges[:, np.arange(turns), np.arange(turns)] = _SELF * present
    tokens = np.column_stack([lengths, width - lengths.sum(axis=1)])
    return {EDGES: np.repeat(edges, np.tile(tokens, turns).ravel()).reshape(rows, -1), LENGTHS: lengths}


def parents_in(made: Row) -> Array:
    """Row by turn, read back from one output row or from a batch of them."""
    lengths = np.atleast_2d(made[LENGTHS])
    replies = np.reshape(made[EDGES], (*lengths.shape, -1)) == _REPLIES
    turns_before = (np.cumsum(lengths, axis=1)[:, None, :] <= replies.argmax(axis=2)[:, :, None]).sum(axis=2)
    return np.where(replies.any(axis=2), turns_before, -1)
