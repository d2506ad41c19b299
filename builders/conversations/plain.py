"""Lines of questions and answers in OpenAI's layout, read by Arrow. The reader of records takes any others."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import flags, matches, replaced
from turnloom._core.ragged import Ragged, bytes_of, has_null, list_column, offsets_of, unnest
from turnloom._core.roles import json_text
from turnloom.builders._base.batches import alternating
from turnloom.builders._readers.arrow_parts import json_lines
from turnloom.processing.conversations.examples import thread_of

_RECORD = pa.schema({"messages": pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))})
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n"}


def plain_columns(lines: bytes) -> dict[str, Any] | None:
    """Where each conversation is a system message or none, and then questions that each have their answer."""
    records = json_lines(lines, _RECORD, others="error")
    if records is None or records["messages"].null_count:
        return None
    messages, offsets = unnest(records["messages"])
    if messages.null_count or any(map(has_null, messages.flatten())) or not np.diff(offsets).all():
        return None
    roles, texts = messages.flatten()
    is_turn = np.ones(len(roles), bool)
    is_turn[offsets[:-1]] = ~flags(pc.equal(roles.take(offsets[:-1]), "system"))
    turns = Ragged(np.flatnonzero(is_turn), offsets_of(is_turn)[offsets])
    alternate = pa.array(["user", "assistant"]).take(turns.places % 2).equals(roles.filter(is_turn))
    if not alternate or (turns.lengths % 2).any() or not turns.lengths.all():
        return None
    utterances = list_column(texts.filter(is_turn), turns.offsets)
    spelled = pc.binary_join_element_wise('{"role": "', roles, '", "content": "', _escaped(texts), '"}', "")
    return {
        "utterances": utterances,
        **alternating(turns.offsets),
        "thread": [thread_of([text]) for text in pc.binary_join(utterances, "\0").to_pylist()],
        "messages": list_column(spelled, offsets),
        "label": np.ones(len(records), np.int32),
    }


def _escaped(texts: pa.Array) -> pa.Array:
    """As they stand between quotes in `json_text`."""
    escaped, data = texts, bytes_of(texts).values
    for character, spelling in _ESCAPES.items():
        escaped = pc.replace_substring(escaped, character, spelling) if ord(character) in data else escaped
    if not ((data < ord(" ")) & (data != ord("\n"))).any():
        return escaped
    has_others = matches(texts, r"[\x00-\x09\x0b-\x1f]")
    return pc.if_else(has_others, replaced(texts, has_others, lambda text: json_text(text)[1:-1]), escaped)
