"""The candidates that a corpus offers, a row each, from plain conversations and from grounded dialogues alike.

Beside `utterances`, `speakers` and any `addressees` and `reply_to`, a row has its `label`, its `index`, its
`source_row`, the number of its `context`, `has_reply`, and `has_own`, which says that its context needs no drawn
negatives. Where the batch has a persona or knowledge, each row has a line of both.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.draws import hash_rows
from turnloom._core.inputs import is_given, numbered_by, read_numbers, read_texts
from turnloom._core.ragged import Array, Ragged, bytes_of, nest, numbers
from turnloom._core.recipe import SOURCE_ROW, SplitInfo
from turnloom.processing._shared import grounding
from turnloom.processing._shared.labels import NO_LABEL, judges_responses, response_labels
from turnloom.processing._shared.rounds import Rounds

_STRIDE = 1000  # in the ids of grounded dialogue: room for a dialogue's rounds, and for a round's candidates
_LINKS = ("addressees", "reply_to")


def are_unjudged(split: SplitInfo) -> bool:
    """Whether the rows are candidates that await a model's judgement."""
    return "group" in split.features and "label" not in split.features


def offered_rows(batch: pa.Table, split: SplitInfo, wants_negatives: bool) -> pa.Table:
    is_grounded = is_given(batch, "histories")
    if not is_grounded.any():
        return _of_plain(batch, split, wants_negatives)
    if is_grounded.all():
        return _of_rounds(batch, split)
    parts = [
        _of_plain(batch.filter(~is_grounded), split, wants_negatives),
        _of_rounds(batch.filter(is_grounded), split),
    ]
    both = pa.concat_tables(parts, promote_options="permissive")
    return both.take(np.argsort(numbers(pc.index_in(both[SOURCE_ROW], batch["index"])), kind="stable"))


def _is_grounded(batch: pa.Table) -> bool:
    return not set(grounding.GROUNDING_COLUMNS).isdisjoint(batch.column_names)


def _of_plain(batch: pa.Table, split: SplitInfo, wants_negatives: bool) -> pa.Table:
    utterances, turns = read_texts(batch, "utterances", 1)
    labels = response_labels(batch, split)
    is_grouped = is_given(batch, "group") & (is_given(batch, "label") | are_unjudged(split))
    is_judged = is_grouped | (labels != NO_LABEL)
    has_own = (labels == 0) | (is_judged & split.has_zero_labels) | (is_grouped & (not wants_negatives))

    # Among grounded dialogues, a plain row is numbered as a dialogue's round 0.
    stride = _STRIDE if "histories" in split.features else 1
    contexts = numbers(batch["index"]) * stride
    if (judges_responses(split) or are_unjudged(split)) and "group" in split.features and stride == 1:
        contexts = numbered_by(batch, "group")
    elif has_own.any():
        contexts = np.where(has_own, _context_hashes(utterances, turns), contexts)
    has_threads = not {"thread", "group", "histories"}.isdisjoint(split.features)
    return pa.table(
        {
            "utterances": nest(utterances, turns.offsets),
            "speakers": read_numbers(batch, "speakers", 1).to_arrow(),
            **{name: read_numbers(batch, name, 1).to_arrow() for name in _LINKS if name in batch.column_names},
            **(grounding.of_rows(batch) if _is_grounded(batch) else {}),
            "label": np.where(is_judged & (not are_unjudged(split)), labels, 1),
            "context": contexts,
            **({"thread": numbered_by(batch, "thread", "group")} if has_threads else {}),
            "index": numbers(batch["index"]) * stride**2,
            SOURCE_ROW: batch["index"],
            "has_own": has_own,
            "has_reply": np.ones(len(batch), bool),
            **({"source": batch["source"]} if "source" in batch.column_names else {}),
        }
    )


def _context_hashes(utterances: pa.Array, turns: Ragged) -> Array:
    """With no `group`, the candidates of one context are known by its text."""
    context, of_texts = turns.head(turns.lengths - 1), hash_rows(bytes_of(utterances)).view(np.int64)
    return (hash_rows(Ragged(of_texts[context.values], context.offsets)) >> np.uint64(1)).astype(np.int64)


def _of_rounds(batch: pa.Table, split: SplitInfo) -> pa.Table:
    """Each round is a context: a row for its reply, then one for each other candidate."""
    rounds = Rounds(batch)
    said, history = rounds.texts("histories")
    rounds.refuse((history.lengths == 0) | (rounds.number >= _STRIDE), f"a round is empty, or there are {_STRIDE}")
    replies = history.tail(1)
    offered, candidates = rounds.texts("response_candidates", optional=True)
    rounds.refuse(candidates.lengths >= _STRIDE, f"a round has {_STRIDE} candidates or more")
    differs = numbers(pc.not_equal(offered.take(candidates.values), said.take(replies.values[candidates.rows])))
    others = replace(candidates, values=len(said) + candidates.values).only(differs)
    responses, said = Ragged.join(replies, others), pa.concat_arrays([said, offered])

    which = responses.rows  # the round of each new row
    context = history.take(which)
    turns = Ragged.join(context.head(context.lengths - 1), Ragged(responses.values, np.arange(len(which) + 1)))
    dialogues = numbers(batch["index"])[rounds.dialogue[which]]
    contexts = dialogues * _STRIDE + rounds.number[which]
    is_false = (response_labels(batch, split) == 0)[rounds.dialogue] & rounds.is_last
    links = dict(zip(_LINKS, (np.where(turns.places > 0, 2 - turns.places % 2, -1), turns.places - 1), strict=True))
    lines = grounding.of_rounds(batch, rounds) if _is_grounded(batch) else {}
    return pa.table(
        {
            "utterances": nest(said.take(turns.values), turns.offsets),
            "speakers": replace(turns, values=1 + turns.places % 2).to_arrow(),
            **{name: replace(turns, values=links[name]).to_arrow() for name in _LINKS if name in batch.column_names},
            **{name: own.take(which) for name, own in lines.items()},
            "label": ((responses.places == 0) & ~is_false[which]).astype(np.int64),
            "context": contexts,
            "thread": dialogues,
            "index": contexts * _STRIDE + responses.places,
            SOURCE_ROW: dialogues,
            "has_own": ((responses.lengths > 1) | is_false)[which],
            "has_reply": context.lengths % 2 == 0,
        }
    )
