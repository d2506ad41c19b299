"""Whether a model keeps the conversations of a packed row apart. Importing this imports torch."""

from collections.abc import Mapping
from typing import Any

import torch

from turnloom._training.stream import Stream
from turnloom._training.tree_attention import check_branches
from turnloom.errors import SettingsError
from turnloom.processing.toolkit import IGNORED

_TOKENS = 8  # in each conversation of the probe
_UNPACKED = "Leave out packing, and pass group_by_length=True to turnloom.stream, which also removes most padding."


def check_set_up(config: Any, stream: Stream, is_training: bool, context_ranks: int) -> None:
    """The cases that a probe of one short row on one rank would not show, or would not explain."""
    if context_ranks > 1:
        raise SettingsError(f"Context parallelism would let packed conversations see each other. {_UNPACKED}")
    if getattr(config, "use_cache", False):
        raise SettingsError("With use_cache, packed conversations would see each other. Set it to False.")
    may_join = is_training and stream.world_size > 1 and not stream.drop_last
    if (
        not stream.has_trees
        and "flash" in str(getattr(config, "_attn_implementation", ""))
        and (stream.batch_size > 1 or may_join)
    ):
        raise SettingsError(
            "Flash attention keeps packed conversations apart only in batches of one row. Use batch_size=1 with "
            'a longer max_length, and on several ranks drop_last=True. Or use attn_implementation="sdpa".'
        )


def check_model(
    model: torch.nn.Module, batch: Mapping[str, torch.Tensor], is_mixed_precision: bool, has_trees: bool
) -> None:
    # A mixture of experts rounds differently when other tokens share an expert.
    is_coarse = is_mixed_precision or any(weights.element_size() < 4 for weights in model.parameters())
    was_training, tolerance = model.training, 2**-5 if is_coarse else 2**-16
    model.eval()
    try:
        with torch.no_grad():
            if has_trees:
                check_branches(model, batch["input_ids"].device, tolerance)
            else:
                _check_conversations(model, batch, tolerance)
    finally:
        model.train(was_training)


def _check_conversations(model: torch.nn.Module, batch: Mapping[str, torch.Tensor], tolerance: float) -> None:
    """Give it two rows that differ only in their first conversation, and compare what it makes of the second."""
    second = torch.arange(_TOKENS, device=batch["input_ids"].device) + _TOKENS
    one, other = (_outputs(model, batch, torch.cat([second + shift, second])) for shift in (-_TOKENS, _TOKENS))
    if (one - other).abs().max() > tolerance * one.abs().max():
        raise SettingsError(
            "This model lets the conversations of a packed row see each other, as recurrent, convolutional and "
            f"linear-attention layers do, and models that ignore position_ids. {_UNPACKED}"
        )


def _outputs(model: torch.nn.Module, batch: Mapping[str, torch.Tensor], ids: torch.Tensor) -> torch.Tensor:
    """The logits of the second conversation, or from a model that gives none its loss."""
    places = torch.arange(len(ids), device=ids.device)
    probe = {"input_ids": ids, "position_ids": places % _TOKENS, "labels": ids.where(places > _TOKENS, IGNORED)}
    found = model(**{name: probe[name][None] if name in probe else values[:1] for name, values in batch.items()})
    found = found if isinstance(found, Mapping) else {"loss": found[0]}
    outputs: torch.Tensor = found["loss"] if found.get("logits") is None else found["logits"][0, _TOKENS:]
    return outputs.float()
