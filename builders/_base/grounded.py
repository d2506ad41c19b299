"""Grounded dialogue: its columns, and its rounds. Those after `persona` and `knowledge` have one entry a round."""

from collections.abc import Mapping, Sequence
from typing import Any

import datasets

from turnloom._core.tables import DIALOGUE, TEXTS
from turnloom._io.text import RECORD_LIMIT
from turnloom.errors import RecordError
from turnloom.processing.conversations.examples import CONTEXT_TURNS, Turn, thread_of, turn_columns

WITH_PERSONA = {
    **DIALOGUE,
    "persona": TEXTS,
    "histories": datasets.List(TEXTS),
    "persona_candidates": datasets.List(TEXTS),
    "persona_grounding": datasets.List(datasets.List(datasets.Value("int32"))),
}
KNOWLEDGE = {
    "knowledge": TEXTS,
    "knowledge_candidates": datasets.List(TEXTS),
    "knowledge_answer_index": datasets.List(datasets.Value("int32")),
}
ONE_SIDE = {**WITH_PERSONA, "thread": datasets.Value("int64")}

Choice = tuple[list[str], int]  # a round's knowledge candidates, and which of them is right, or -1


def one_side(
    turns: Sequence[Turn], responder: str, persona: Sequence[str], earlier: Sequence[Turn] = ()
) -> tuple[list[int], dict[str, Any]] | None:
    """The places of a speaker's replies, and the row that has a round for each. `earlier` turns are only context."""
    if len({speaker for speaker, _ in turns}) > 2:
        raise RecordError("too many speakers", "the dialogue has more than two speakers")
    first = next((at for at, (speaker, _) in enumerate(turns) if speaker != responder), len(turns))
    replies = [at for at in range(first, len(turns)) if turns[at][0] == responder]
    if not replies:
        return None
    said = [*earlier, *turns]
    if sum(len(text) for _, text in said) * min(len(replies), CONTEXT_TURNS) > RECORD_LIMIT:
        raise RecordError("too long", "the rounds of the dialogue would hold over 64 MiB")
    ends = (len(earlier) + at + 1 for at in replies)
    return replies, {
        **turn_columns(turns[: replies[-1] + 1]),
        "thread": thread_of([text for _, text in earlier[:4] or turns]),
        "persona": persona,
        "histories": [_in_turn(said[max(end - CONTEXT_TURNS, 0) : end], responder) for end in ends],
        "persona_candidates": [persona] * len(replies),
        "persona_grounding": [[-1] * len(persona)] * len(replies),
    }


def knowledge_columns(passages: Sequence[str], choices: Sequence[Choice]) -> Mapping[str, Any]:
    return {
        "knowledge": passages,
        "knowledge_candidates": [candidates for candidates, _ in choices],
        "knowledge_answer_index": [answer for _, answer in choices],
    }


def _in_turn(turns: Sequence[Turn], responder: str) -> list[str]:
    """In a history the partner starts and the two alternate, so an empty text stands for a turn that was not taken."""
    texts: list[str] = []
    for speaker, text in turns:
        texts += [text] if len(texts) % 2 == (speaker == responder) else ["", text]
    return texts
