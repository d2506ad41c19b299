"""The corpus, and a row from a dialogue."""

from collections.abc import Iterator
from typing import Any

import datasets

from turnloom.builders._base.corpus import Example
from turnloom.builders._base.grounded import KNOWLEDGE, WITH_PERSONA
from turnloom.builders._base.list_parts import ListCorpus, PlainList
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_flag, as_int, as_list, as_text, as_texts, field
from turnloom.builders.focus.plain import PERSONA_CANDIDATES, plain_columns
from turnloom.errors import RecordError


class FocusBuilder(ListCorpus):
    """Dialogues about landmarks, with personas, knowledge and candidates for both."""

    corpus = "focus"
    columns = {**WITH_PERSONA, "landmark_link": datasets.Value("string"), **KNOWLEDGE}
    two_party = True
    download_hint = "Its files are on Google Drive, linked from the README of github.com/pkchat-focus/FoCus."
    _list = PlainList("dialogID", "data", plain_columns)

    def read(self, reader: Reader) -> Iterator[Example]:
        return reader.json(_dialogue, inside=[self._list.inside])


def _dialogue(record: Any) -> Example:
    name = as_text(field(record, "dialogID"), "dialogID")
    rounds = [_round(entry, number) for number, entry in enumerate(as_list(field(record, "utterance"), "utterance"), 1)]
    if not rounds:
        raise RecordError("no turns", "the dialogue has no rounds")
    return {
        "id": name,
        "utterances": rounds[-1]["histories"],
        "persona": as_texts(field(record, "persona"), "persona"),
        "landmark_link": as_text(field(record, "landmark_link", default=None) or "", "landmark_link"),
        "knowledge": as_texts(field(record, "knowledge"), "knowledge"),
        **{column: [entry[column] for entry in rounds] for column in rounds[0]},
    }


def _round(entry: Any, number: int) -> Example:
    history = as_texts(field(entry, f"dialogue{number}"), f"dialogue{number}")
    if len(history) not in (2 * number - 1, 2 * number):
        raise RecordError("unequal lists", f"dialogue{number} has {len(history)} texts, not {2 * number}")
    personas = as_texts(field(entry, "persona_candidate", "persona_candidates"), "persona_candidate")
    flags = field(entry, "persona_grounding", default=None)
    if flags is None:
        grounding = [-1] * len(personas)
    else:
        grounding = [as_flag(flag, "persona_grounding") for flag in as_list(flags, "persona_grounding")]
    if min(len(grounding), PERSONA_CANDIDATES) != min(len(personas), PERSONA_CANDIDATES):
        raise RecordError("unequal lists", f"round {number} has {len(grounding)} flags for {len(personas)} personas")
    candidates = as_texts(field(entry, "knowledge_candidates", "knowledge_candidate"), "knowledge_candidates")
    answer = field(entry, "knowledge_answer_index", default=None)
    answer = -1 if answer is None else as_int(answer, "knowledge_answer_index")
    if not -1 <= answer < len(candidates):
        raise RecordError(
            "bad link", f"round {number}'s knowledge_answer_index is {answer}, of {len(candidates)} candidates"
        )
    return {
        "histories": history,
        "persona_candidates": personas,
        "persona_grounding": grounding,
        "knowledge_candidates": candidates,
        "knowledge_answer_index": answer,
    }
