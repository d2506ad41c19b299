"""The id of a row that was cut from a chat: the chat's number, and the position in it of each turn, as in "3:0-4-5"."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, joined, matches
from turnloom._core.ragged import Array, Ragged, is_text, nest, numbers, one_chunk

_PATTERN = r"^\d{1,10}:\d{1,10}(-\d{1,10})*$"
_CHATS = 1 << 32  # what is above that numbers a group of files


def cut_id(chat: int, positions: Iterable[int]) -> str:
    return f"{chat % _CHATS}:" + "-".join(map(str, positions))


def cut_ids(chats: Array, positions: Ragged) -> pa.Array:
    listed = nest(pa.array(positions.values).cast(STRING), positions.offsets)
    return joined(chats % _CHATS, ":", pc.binary_join(listed, pa.scalar("-", STRING)))


def read_cut_ids(batch: pa.Table, turns: Array) -> tuple[Array, Array, Ragged]:
    """The rows whose id is of this kind and has their number of `turns`, with their chats and their positions."""
    has_ids = "id" in batch.column_names and is_text(batch["id"].type)
    ids = one_chunk(batch["id"]).fill_null("") if has_ids else pa.repeat("", len(batch))
    rows = np.flatnonzero(matches(ids, _PATTERN) & (numbers(pc.count_substring(ids, "-")) + 1 == turns))
    parts = Ragged.from_arrow(pc.split_pattern_regex(ids.take(rows), "[:-]").cast(pa.list_(pa.int64())))
    return rows, parts.head(1).values, parts.tail(parts.lengths - 1)
