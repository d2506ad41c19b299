"""The layers that MPC-BERT puts on an encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_NEVER = -1e4  # a score that float16 can hold too


class Transform(nn.Module):
    def __init__(self, size: int, output_size: int | None = None) -> None:
        super().__init__()
        self.dense, self.norm = nn.Linear(size, output_size or size), nn.LayerNorm(output_size or size)

    def forward(self, states: Tensor) -> Tensor:
        transformed: Tensor = self.norm(functional.gelu(self.dense(states)))
        return transformed


class Bilinear(nn.Linear):
    """W of xᵀWy. It starts so small that scores are near 1: BERT's 0.02 gives 15 at 768 features, and flat sigmoids."""

    def __init__(self, size: int) -> None:
        super().__init__(size, size, bias=False)


class TurnPairs(nn.Module):
    """Scores each turn's earlier turns, from their CLS states."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.transform, self.bilinear = Transform(size), Bilinear(size)

    def forward(self, turns: Tensor) -> Tensor:
        turns = self.transform(turns)
        scores: Tensor = (self.bilinear(turns) @ turns.mT).float()
        return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(), _NEVER)


class Words(nn.Module):
    """Scores each token of the vocabulary by its input embedding."""

    def __init__(self, size: int, embeddings: nn.Embedding) -> None:
        super().__init__()
        self.transform = Transform(size, embeddings.embedding_dim)
        self.bias = nn.Parameter(torch.zeros(embeddings.num_embeddings))

    def forward(self, states: Tensor, embeddings: Tensor) -> Tensor:
        return functional.linear(self.transform(states), embeddings, self.bias)


class Pointers(nn.Module):
    """Says how well a pointer from one turn to another matches further pointers."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.transform = Transform(size)
        self.pointer, self.bilinear = nn.Linear(2 * size, size), Bilinear(size)

    def forward(self, turns: Tensor, ends: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
        turns, pointers = self.transform(turns), []
        for sources, targets in ends:
            source, target = at(turns, sources), at(turns, targets)
            pointers.append(self.pointer(torch.cat([source * target, source - target], -1)).relu())
        first = self.bilinear(pointers[0])
        return [(first * other).sum(-1).float().sigmoid() for other in pointers[1:]]


def at(states: Tensor, positions: Tensor) -> Tensor:
    """From row by position by feature, each row's own positions."""
    return states.take_along_dim(positions.long()[..., None], dim=1)
