"""GIFT (Gu et al., ACL 2023): each layer scales an attention score by the edge between the two tokens' turns."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask

from turnloom.errors import SettingsError

EDGE_KINDS = 4
_NAME = "turnloom_graph"


def token_edges(edges: Tensor, turn_lengths: Tensor, width: int) -> Tensor:
    """Row by token by token by kind of edge, one-hot. A batch may be narrower than the flat column of edges."""
    rows, turns = turn_lengths.shape
    places = torch.arange(width, device=edges.device)
    turn_of = (turn_lengths.cumsum(1)[:, None, :] <= places[:, None]).sum(2).clamp(max=turns - 1)
    between = edges.reshape(rows, turns, -1)[:, :, :width].take_along_dim(turn_of[..., None], dim=1)
    return between[..., None] == torch.arange(EDGE_KINDS, device=edges.device)


def attend_by_graph(encoder: Any) -> None:
    """Fused kernels cannot scale single scores, so an encoder keeps its own attention until it meets a graph."""
    if encoder.config._attn_implementation == _NAME:
        return
    if encoder.is_backend_compatible() and any(hasattr(module, "layer_idx") for module in encoder.modules()):
        encoder.set_attn_implementation(_NAME)
    if encoder.config._attn_implementation != _NAME:
        raise SettingsError(
            f"The attention of {type(encoder).__name__} cannot take a reply graph. "
            "Leave out graph=True, or use an encoder such as BERT, RoBERTa or ModernBERT."
        )


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    *,
    reply_graph: tuple[Tensor, Tensor] | None = None,
    **options: Any,
) -> Any:
    if reply_graph is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    edges, offsets = reply_graph
    scales = 1 + edges.to(offsets.dtype) @ offsets[module.layer_idx]  # type: ignore[index]
    scores = query @ key.mT * (options.get("scaling") or query.shape[-1] ** -0.5) * scales[:, None]
    weights = (scores if mask is None else scores + mask).softmax(-1, dtype=torch.float32).to(value.dtype)
    weights = functional.dropout(weights, options.get("dropout", 0.0), module.training)
    return (weights @ value).transpose(1, 2).contiguous(), weights


transformers.AttentionInterface.register(_NAME, _attention)
transformers.AttentionMaskInterface.register(_NAME, eager_mask)
