"""BERT's masked language modelling."""

from typing import Any, NamedTuple

import numpy as np

from turnloom._core.draws import below, pick
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

_TEN: Any = np.int64(10)  # numba compiles a helper again for each Python literal that it is called with


class Masked(NamedTuple):
    ids: Array
    positions: Array
    labels: Array
    weights: Array


def mask_tokens(
    ids: Array,
    mask: Array,
    tokenizer: Tokenizer,
    keys: Array,
    *,
    share: float = 0.15,
    limit: int = 25,
    whole_words: bool = False,
) -> Masked:
    """Choose tokens to predict, never CLS or SEP. Mask 80% of them, replace 10% at random and keep 10%.

    Args:
        ids: A matrix of padded sequences. It is not changed.
        mask: 1 for each real token, and 0 for padding.
        tokenizer: The one that gave the ids.
        keys: From `draws.keys`.
        share: Of each sequence's tokens, how many are chosen. It is at least one.
        limit: And at most this many.
        whole_words: Choose whole words up to that share, and give all tokens of a word the same treatment.

    Returns:
        The new `ids`, and three matrices that are `limit` wide: the chosen `positions` in order, the `labels` that
        stood there, and `weights`, which are 1.0 where those two are filled.

    Example:
        masked = mask_tokens(ids, mask, self.tokens, draws.keys("mlm"), limit=20)
    """
    ids, keys = np.array(ids, np.int32), np.array(keys, np.uint64)
    if ids.ndim != 2 or mask.shape != ids.shape or keys.shape != (len(ids),):
        raise ValueError("mask_tokens needs ids and a mask of one shape, and a key for each of their rows.")
    is_candidate = (mask != 0) & (ids != tokenizer.id("cls")) & (ids != tokenizer.id("sep"))
    quotas = np.clip(np.rint(mask.sum(axis=1, dtype=np.int32) * share), 1, limit).astype(np.int64)
    shape = (len(ids), limit)
    positions, labels, weights = np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    goes_on = np.zeros(ids.shape, bool)  # with the word of the token before
    if whole_words:
        goes_on[:, 1:] = tokenizer._continues_word[ids[:, 1:]] & is_candidate[:, 1:] & is_candidate[:, :-1]
        _choose_words(is_candidate & ~goes_on, goes_on, quotas, keys, positions, weights)
    else:
        _choose_positions(is_candidate, quotas, keys, positions, weights)
    _hide_tokens(positions, weights, goes_on, tokenizer.id("mask"), tokenizer.ordinary_ids, keys, ids, labels)
    return Masked(ids, positions, labels, weights)


@kernel
def _choose_positions(is_candidate: Array, quotas: Array, keys: Array, positions: Array, weights: Array) -> None:
    """Choose each row's quota of its candidates, and list them from the left."""
    width = is_candidate.shape[1]
    listed, is_chosen = np.empty(width + 1, np.int64), np.zeros(width, np.bool_)
    for row in range(len(quotas)):
        candidates = _list_flagged(is_candidate[row], listed)
        for slot in range(min(quotas[row], candidates)):
            is_chosen[pick(listed, slot, candidates, keys, row)] = True
        _hand_over(is_chosen, listed, positions[row], weights[row])


@kernel
def _choose_words(
    starts_word: Array, goes_on: Array, quotas: Array, keys: Array, positions: Array, weights: Array
) -> None:
    """Go through a row's words in a random order, and take each that fits into what is left of the quota."""
    width = starts_word.shape[1]
    listed, is_chosen = np.empty(width + 1, np.int64), np.zeros(width, np.bool_)
    for row in range(len(quotas)):
        words, left = _list_flagged(starts_word[row], listed), quotas[row]
        spare_start = spare_end = 0  # a word beyond the quota but within the limit, in case none fits
        for slot in range(words):
            start = pick(listed, slot, words, keys, row)
            end = start + 1
            while end < width and goes_on[row, end]:
                end += 1
            if end - start <= left:
                is_chosen[start:end] = True
                left -= end - start
                if not left:
                    break
            elif end - start <= positions.shape[1]:
                spare_start, spare_end = start, end
        if left == quotas[row]:
            is_chosen[spare_start:spare_end] = True
        _hand_over(is_chosen, listed, positions[row], weights[row])


@kernel
def _hand_over(is_chosen: Array, listed: Array, positions: Array, weights: Array) -> None:
    """List the chosen tokens of one row, and clear their flags for the next."""
    for slot in range(_list_flagged(is_chosen, listed)):
        positions[slot], weights[slot] = listed[slot], 1
        is_chosen[listed[slot]] = False


@kernel
def _list_flagged(flags: Array, found: Array) -> int:
    """List where the flags are set, with no branch to mispredict, and return their number."""
    size = 0
    for at in range(len(flags)):
        found[np.uint64(size)] = at
        size += flags[at]
    return size


@kernel
def _hide_tokens(
    positions: Array,
    weights: Array,
    goes_on: Array,
    mask_id: int,
    ordinary_ids: Array,
    keys: Array,
    ids: Array,
    labels: Array,
) -> None:
    """A chosen token becomes its label. Eight times in ten it is masked, once replaced, and once kept."""
    tenth = 0
    for row in range(len(ids)):
        for slot in range(positions.shape[1]):
            if not weights[row, slot]:
                break
            at = positions[row, slot]
            labels[row, slot] = ids[row, at]
            if not goes_on[row, at]:
                tenth = below(keys, row, _TEN)
            if tenth < 8:
                ids[row, at] = mask_id
            elif tenth == 8:
                ids[row, at] = ordinary_ids[below(keys, row, len(ordinary_ids))]
