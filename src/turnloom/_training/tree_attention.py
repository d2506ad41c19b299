"""Giving a model the mask of tree rows, and refusing one that cannot take it. Importing this imports torch."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from turnloom._core.packed import ancestor_mask
from turnloom.errors import SettingsError

_TOKENS = 8  # in each part of the probe
_WINDOWS = ("sliding_window", "attention_chunk_size", "window_size")
_NO_TREES = 'Leave out packing="tree"'


@contextlib.contextmanager
def attending_to_ancestors(model: Any, wrapped: torch.nn.Module) -> Iterator[None]:
    """The mask joins the inputs on their way into the `wrapped` model, since TRL counts tokens by a batch's own."""
    config = getattr(model, "config", transformers.PreTrainedConfig()).get_text_config()
    dtype = getattr(model, "dtype", None)
    if (attention := config._attn_implementation) not in ("sdpa", "eager", None):
        raise SettingsError(
            f'{attention} cannot take the mask of a tree. {_NO_TREES}, or use attn_implementation="sdpa".'
        )
    window = min(filter(None, (getattr(config, name, None) for name in _WINDOWS)), default=0)

    def with_mask(_: object, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> tuple[Any, ...]:
        if (depths := inputs.get("position_ids")) is None:  # an evaluation's rows need not be packed
            return arguments, inputs
        # Most models drop their window when they get a whole mask. GPT-Neo keeps it, and counts it along the row.
        if window and depths.shape[1] > window and (hasattr(config, "window_size") or depths.max() >= window):
            raise SettingsError(
                f"This model attends within windows of {window:,} tokens, and a tree is longer. {_NO_TREES}, or give "
                f"the recipe max_length={window}."
            )
        return arguments, inputs | {"attention_mask": ancestor_mask(depths, dtype)}

    with wrapped.register_forward_pre_hook(with_mask, with_kwargs=True):
        yield


def check_branches(model: torch.nn.Module, device: torch.device, tolerance: float) -> None:
    """What it makes of a branch must depend neither on the other branch's tokens nor on which comes first."""
    stem, own, one, other = torch.arange(4 * _TOKENS, device=device).split(_TOKENS)
    inputs = {"position_ids": torch.cat([stem, own, own])[None], "use_cache": False}
    try:
        after_one, after_other, first = (
            model(input_ids=torch.cat([stem, *branches])[None], **inputs).logits[0].float().split(_TOKENS)[place]
            for *branches, place in ((one, own, 2), (other, own, 2), (own, one, 1))
        )
    except (RuntimeError, ValueError, TypeError) as error:
        raise SettingsError(f"This model cannot take the mask of a tree ({error}). {_NO_TREES}.") from error
    # In another order, the same numbers are added with other rounding.
    limits = [(after_other, tolerance), (first, max(tolerance, 2**-10))]
    if any((after_one - found).abs().max() > limit * after_one.abs().max() for found, limit in limits):
        raise SettingsError(
            "This model lets the branches of a tree see each other, as recurrent, convolutional and linear-attention "
            f"layers do, or it ignores position_ids. {_NO_TREES}."
        )
