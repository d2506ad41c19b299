"""What a response may rest on beside its context: a persona, and knowledge. Each is one line of text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, joined, text_lengths
from turnloom._core.inputs import optional_texts
from turnloom._core.ragged import Ragged, is_list, is_text, nest, one_chunk
from turnloom.processing._shared.rounds import Rounds, stripped

GROUNDING = ("persona", "knowledge")
GROUNDING_COLUMNS = (*GROUNDING, "knowledge_candidates", "knowledge_answer_index")


def of_rows(batch: pa.Table) -> dict[str, pa.Array]:
    return {name: _line(name, _whole(batch, name)) for name in GROUNDING}


def of_rounds(batch: pa.Table, rounds: Rounds) -> dict[str, pa.Array]:
    """A round's knowledge is its right candidate, or where the corpus marks none, the best paragraph."""
    knowledge = _whole(batch.select([]), "knowledge").take(rounds.dialogue)
    is_marked = rounds.has("knowledge_answer_index") & rounds.has("knowledge_candidates")
    if is_marked.any():  # a test file has -1 in every round
        offered, gold = rounds.gold_knowledge()
        is_marked &= np.isin(rounds.dialogue, rounds.dialogue[gold.lengths > 0])
    if "knowledge" in batch.column_names and is_text(batch["knowledge"].type):
        knowledge = _whole(batch, "knowledge").take(rounds.dialogue)
    elif (rounds.has("knowledge") & ~is_marked).any():
        paragraphs, best = rounds.ranked_knowledge()
        knowledge = _sentences(paragraphs, best.head(1))
    if is_marked.any():
        knowledge = pc.if_else(is_marked, _sentences(offered, gold), knowledge)
    persona = _whole(batch, "persona").take(rounds.dialogue)
    return {"persona": _line("persona", persona), "knowledge": _line("knowledge", knowledge)}


def _whole(batch: pa.Table, name: str) -> pa.Array:
    """A text or a list of them. A column of another type, such as a persona's number, says nothing."""
    kind = batch[name].type if name in batch.column_names else pa.null()
    if is_list(kind) and is_text(kind.value_type):
        return _sentences(*optional_texts(batch, name))
    texts = one_chunk(batch[name]).cast(STRING) if is_text(kind) else pa.nulls(len(batch), STRING)
    return texts.fill_null("")


def _sentences(texts: pa.Array, chosen: Ragged) -> pa.Array:
    return pc.binary_join(nest(stripped(texts.take(chosen.values)), chosen.offsets), pa.scalar(" ", STRING))


def _line(name: str, texts: pa.Array) -> pa.Array:
    texts = stripped(texts)
    return pc.if_else(text_lengths(texts) > 0, joined(f"{name}: ", texts), texts)
