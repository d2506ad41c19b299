"""Answers that a record ranks or rates. As among messages, a rank becomes a negative score."""

from typing import Any

from turnloom._core.roles import parsed
from turnloom.builders._readers import layout_names as names
from turnloom.builders._readers.chat_values import as_score
from turnloom.builders._readers.fields import Fields
from turnloom.errors import RecordError

_SCORES = ("score", "overallscore", "pmscore", "rating", "reward")


def take_ranked(fields: Fields) -> tuple[list[Any], list[float | None]]:
    """A list of answers that each have a rank or a score, and those. With no such list, the record's own score."""
    has_verdict = fields.get(*names.CHOSEN, *(name for name in names.ANSWER if name not in names.RANKED)) is not None
    listed = None if has_verdict else fields.take(*names.RANKED, where=_is_ranking)
    if listed is None:
        return [], [] if (own := _take_score(fields)) is None else [own]
    answers = list(map(Fields, parsed(listed)))
    texts = [answer.get(*names.TEXT, *names.ANSWER) for answer in answers]
    if None in texts:
        raise RecordError("missing field", "a ranked answer has no text under a key such as answer, response or text")
    return texts, list(map(_take_score, answers))


def _is_ranking(value: Any) -> bool:
    answers = parsed(value)
    are_objects = isinstance(answers, list) and all(isinstance(answer, dict) for answer in answers)
    return are_objects and any(_take_score(Fields(answer)) is not None for answer in answers)


def _take_score(fields: Fields) -> float | None:
    if (rank := fields.take("rank", where=_is_number)) is not None:
        return 0.0 - (as_score(rank) or 0)
    return as_score(fields.take(*_SCORES, where=_is_number))


def _is_number(value: Any) -> bool:
    return as_score(value) is not None
