"""Labels: of true and false responses, and of tokens with no loss."""

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.counts import skipped
from turnloom._core.inputs import read_numbers, refuse
from turnloom._core.ragged import Array
from turnloom._core.recipe import SplitInfo

NO_LABEL = -1
IGNORED = -100  # a token's label that the losses of transformers leave out


def judges_responses(split: SplitInfo) -> bool:
    """Whether `label` says that a response is true or false. With no `group`, it may be a topic or a list instead."""
    label = split.features.get("label")
    if label is None or "group" in split.features:
        return label is not None
    if isinstance(label, datasets.ClassLabel):
        return bool(label.num_classes <= 2)
    return isinstance(label, datasets.Value) and (not label.dtype.endswith("string") or split.has_zero_labels)


def response_labels(batch: pa.Table, split: SplitInfo) -> Array:
    """0 for a false response, and NO_LABEL where the row has none."""
    if not judges_responses(split):
        return np.full(len(batch), NO_LABEL)
    return checked_labels(batch, missing=NO_LABEL)


def checked_labels(batch: pa.Table, missing: int | None = None) -> Array:
    labels = read_numbers(batch, "label", dtype="int32", missing=missing).values.astype(np.int64)
    refuse(batch, np.flatnonzero(labels < NO_LABEL), "label must be 1 for a true response, 0 for a false one, or -1")
    return labels


def false_responses(batch: pa.Table, split: SplitInfo) -> dict[str, Array]:
    """The flag that keeps false rows away from a recipe that wants true ones."""
    return {skipped("false response"): response_labels(batch, split) == 0} if judges_responses(split) else {}


def unread_label(split: SplitInfo) -> list[str]:
    is_unread = "label" in split.features and not judges_responses(split)
    return ["the column label is not 0 or 1, so every response is taken as true"] * is_unread
