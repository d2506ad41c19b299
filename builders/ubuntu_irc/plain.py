"""Records that are exactly as published, read by Arrow. Any doubt leaves the part to the reader of records."""

import numpy as np
import pyarrow as pa

from turnloom._core.ragged import Array, Ragged, bytes_of, has_null, numbers, texts_of, unnest
from turnloom.builders._readers.arrow_parts import json_lines

_NUMBERS = pa.list_(pa.int32())
_RECORD = pa.schema(
    {
        **dict.fromkeys(["ctx_spk", "ctx_adr"], _NUMBERS),
        **dict.fromkeys(["ans_spk", "ans_adr", "ans_idx"], pa.int32()),
        "context": pa.list_(pa.string()),
        "answer": pa.string(),
        "relation_at": pa.list_(_NUMBERS),
    }
)


def plain_columns(lines: bytes) -> tuple[dict[str, pa.Array], int] | None:
    """The dialogue columns, and the number of links from a turn to itself."""
    records = json_lines(lines, _RECORD)
    if records is None or any(has_null(column.chunk(0)) for column in records.columns):
        return None
    context, offsets = unnest(records["context"])
    sizes, each = np.diff(offsets), np.arange(len(records) + 1)
    speakers, addressees = (
        Ragged.join(Ragged.from_arrow(records[f"ctx_{role}"]), Ragged(numbers(records[f"ans_{role}"]), each))
        for role in ("spk", "adr")
    )
    are_people = (speakers.values >= 1).all() and ((addressees.values >= 1) | (addressees.values == -1)).all()
    if not (are_people and (speakers.lengths == sizes + 1).all() and (addressees.lengths == sizes + 1).all()):
        return None
    if (links := _parents(records, speakers.offsets)) is None:
        return None
    order = Ragged.join(Ragged(np.arange(len(context)), offsets), Ragged(len(context) + each[:-1], each))
    said = Ragged.stack([bytes_of(context), bytes_of(records["answer"].chunk(0))]).take(order.values)
    flat = {
        "utterances": texts_of(said).cast(pa.string()),
        "speakers": speakers.values,
        "addressees": addressees.values,
        "reply_to": links[0],
    }
    return {
        name: pa.ListArray.from_arrays(order.offsets.astype(np.int32), values) for name, values in flat.items()
    }, links[1]


def _parents(records: pa.Table, offsets: Array) -> tuple[Array, int] | None:
    """Each turn's parent, and the number of loops. `offsets` are those of each row's turns."""
    pairs, by_row = unnest(records["relation_at"])
    ends, turns = Ragged.from_arrow(pairs), np.diff(offsets)
    if (ends.lengths != 2).any():
        return None
    rows = np.concatenate([np.repeat(np.arange(len(turns)), np.diff(by_row)), np.arange(len(turns))])
    replies = np.concatenate([ends.values[::2], turns - 1])
    parents = np.concatenate([ends.values[1::2], numbers(records["ans_idx"])])
    if not ((replies >= 0) & (replies < turns[rows]) & (parents >= -1) & (parents <= replies)).all():
        return None
    is_link = parents < replies
    places, found = (offsets[rows] + replies)[is_link], np.full(offsets[-1], -1, np.int32)
    found[places] = parents[is_link]
    has_one_parent_each = (found[places] == parents[is_link]).all()
    return (found, int((~is_link).sum())) if has_one_parent_each else None
