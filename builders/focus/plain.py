"""Dialogues that are exactly as published, read by Arrow. Any doubt leaves the file to the reader of records."""

import numpy as np
import pyarrow as pa

from turnloom._core.ragged import Ragged, has_null, numbers, unnest
from turnloom.builders._readers.arrow_parts import json_table

PERSONA_CANDIDATES = 5

_TEXTS = pa.list_(pa.string())
_HISTORIES = [f"dialogue{number}" for number in range(1, 17)]  # each round has its own key
_OF_A_ROUND = {
    "persona_candidate": _TEXTS,
    "persona_grounding": pa.list_(pa.bool_()),
    "knowledge_candidates": _TEXTS,
    "knowledge_answer_index": pa.int32(),
}
_OF_A_DIALOGUE = {"dialogID": pa.string(), "landmark_link": pa.string(), "persona": _TEXTS, "knowledge": _TEXTS}
_ROUNDS = pa.list_(pa.struct(_OF_A_ROUND | dict.fromkeys(_HISTORIES, _TEXTS)))


def plain_columns(records: bytes) -> dict[str, pa.Array] | None:
    table = json_table(records, pa.schema(_OF_A_DIALOGUE | {"utterance": _ROUNDS}), others="error")
    if table is None:
        return None
    rounds, offsets = unnest(table["utterance"])
    sizes, places = np.diff(offsets), Ragged(np.arange(len(rounds)), offsets).places
    if sizes.min() < 1 or sizes.max() > len(_HISTORIES):
        return None
    fields = dict(zip(rounds.type.names, rounds.flatten(), strict=True))
    under_each_key = pa.concat_arrays([fields[name] for name in _HISTORIES])
    histories = under_each_key.take(places * len(rounds) + np.arange(len(rounds)))
    personas, flags, candidates, answers = (fields[name] for name in _OF_A_ROUND)
    columns = {name: table[name].chunk(0) for name in _OF_A_DIALOGUE}
    if any(map(has_null, [histories, personas, flags, candidates, answers, *columns.values()])):
        return None
    turns, offered, flagged, choices = (
        numbers(lists.value_lengths()) for lists in (histories, personas, flags, candidates)
    )
    is_sound = (turns + 1) // 2 == places + 1
    is_sound &= np.minimum(offered, PERSONA_CANDIDATES) == np.minimum(flagged, PERSONA_CANDIDATES)
    is_sound &= (numbers(answers) >= -1) & (numbers(answers) < choices)
    if not is_sound.all():
        return None
    by_round = {
        "histories": histories,
        "persona_candidates": personas,
        "persona_grounding": flags.cast(pa.list_(pa.int32())),
        "knowledge_candidates": candidates,
        "knowledge_answer_index": answers,
    }
    columns |= {name: pa.ListArray.from_arrays(offsets.astype(np.int32), values) for name, values in by_round.items()}
    return {"id": columns.pop("dialogID"), "utterances": histories.take(offsets[1:] - 1), **columns}
