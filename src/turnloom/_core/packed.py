"""What keeps the conversations of a packed row apart.

Given no mask, `transformers` finds them in `position_ids` only while its cache is off. Given the mask of ones that a
padding collator makes up, it does not look. In both cases it lets them see each other, and says nothing.
"""

from typing import TYPE_CHECKING

from turnloom._core.columns import Column

if TYPE_CHECKING:
    import torch

# Stored rows hold this in the mask's place, since a real one has the square of their length. No model or padding
# collator can use it, so those fail. TRL's collator, which reads `seq_lengths`, passes it over.
MASK_GUARD = Column("attention_mask", "int8", (1, 2, 3))


def ancestor_mask(position_ids: "torch.Tensor", dtype: "torch.dtype | None" = None) -> "torch.Tensor":
    """What a model adds to its attention scores, by row, head, query and key. `eager` would misread a boolean one.

    A token is seen up to the next one that is no deeper than itself. With positions [0, 1, 0, 1], token 3 sees tokens
    2 and 3. With the tree [0, 1, 2, 1], it sees 0 and 3. Each token of padding sees itself.
    """
    import torch

    dtype, width = dtype or torch.float32, position_ids.shape[1]
    places = torch.arange(width, device=position_ids.device)
    closes = (position_ids[:, None, :] <= position_ids[:, :, None]) & (places > places[:, None])
    is_closed, first = closes.max(dim=2)
    sees = (places <= places[:, None]) & (places[:, None] < first.where(is_closed, width)[:, None, :])
    return torch.full_like(sees, torch.finfo(dtype).min, dtype=dtype).masked_fill_(sees, 0)[:, None]
