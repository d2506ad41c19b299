"""Checked arrays from what a caller or `Trainer` hands to a metric."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from turnloom.errors import InputError

Array: TypeAlias = npt.NDArray[Any]


def unpacked(scores: Any, labels: Any, third: Any) -> tuple[Any, Any, Any]:
    """An `EvalPrediction` has the model's outputs, of which the first counts, and the columns of `label_names`."""
    if not hasattr(scores, "predictions"):
        return scores, labels, third
    labels, third, *_ = (*as_tuple(scores.label_ids), None)
    return as_tuple(scores.predictions)[0], labels, third


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def as_array(values: Any, name: str, column: str = "labels") -> Array:
    if values is None:
        raise InputError(f"{name} is missing. Pass it, or under Trainer add its column, {column}, to label_names.")
    if hasattr(values, "detach"):  # NumPy has no bfloat16, and as floats large ids would run together
        values = (values.double() if values.is_floating_point() else values).detach().cpu()
    return np.asarray(values)


def as_scores(values: Any) -> Array:
    return as_array(values, "scores").astype(np.float64)


def refuse_nan(scores: Array) -> None:
    """For the scores that count. Others may be NaN, as after a softmax over no earlier turn."""
    if np.isnan(scores).any():
        raise InputError("Some scores are NaN, so they have no order. Check whether the model has diverged.")


def as_flags(values: Any) -> Array:
    labels = as_array(values, "labels")
    if not np.isin(labels, (0, 1)).all():
        found = labels[~np.isin(labels, (0, 1))][0]
        raise InputError(f"Labels must be 0 or 1, and one is {found}. Pass the scores first, and only labelled rows.")
    return labels.astype(bool)


def shaped_like(scores: Array, labels: Array) -> Array:
    if scores.size != labels.size or len(scores) != len(labels):
        raise InputError(f"The scores have the shape {scores.shape}, and the labels {labels.shape}. Give one for each.")
    return scores.reshape(labels.shape)


def mean(values: Array) -> float:
    """NaN where there is nothing to score."""
    return float(values.mean()) if values.size else float("nan")
