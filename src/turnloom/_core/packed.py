"""What keeps the conversations of a packed row apart.

Given no mask, `transformers` finds them in `position_ids` only while its cache is off. Given the mask of ones that a
padding collator makes up, it does not look. In both cases it lets them see each other, and says nothing.
"""

import numpy as np

from turnloom._core.columns import Column
from turnloom._core.ragged import Array

# Stored rows hold this in the mask's place, since a real one has the square of their length. No model or padding
# collator can use it, so those fail. TRL's collator, which reads `seq_lengths`, passes it over.
MASK_GUARD = Column("attention_mask", "int8", (1, 2, 3))


def block_mask(position_ids: Array) -> Array:
    """What a model adds to its attention scores, by row, head, query and key.

    With positions [0, 1, 0, 1], token 3 sees tokens 2 and 3. Each token of padding sees itself.
    """
    keys = np.arange(position_ids.shape[1], dtype=np.int32)
    firsts = keys - position_ids.astype(np.int32)
    sees = (firsts[:, None, :, None] <= keys) & (keys <= keys[:, None])
    return np.where(sees, np.float32(0), np.finfo(np.float32).min)
