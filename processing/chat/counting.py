"""The counts of a batch of chat rows, and the error for a conversation that the template cannot show."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from turnloom._core.counts import counted
from turnloom._core.ragged import Array
from turnloom.errors import InputError
from turnloom.processing.chat import fitting, layouts, reading, with_roles

REPLIES = counted("replies")

_COUNTS = (
    *(reading.FALSE, reading.TO_NOTHING, with_roles.HAS_MEDIA, with_roles.NO_QUESTION, with_roles.NO_REPLY),
    *(fitting.TOO_LONG, fitting.NO_OPENING, layouts.REFUSED, layouts.REWRITTEN, layouts.NO_CALLS),
    *(fitting.OLDEST_DROPPED, fitting.KNOWLEDGE_DROPPED, fitting.SYSTEM_MOVED),
    *(reading.EMPTY_LEFT_OUT, reading.OFF_PATH, with_roles.UNANSWERED),
    *(layouts.NO_REASONING, layouts.NO_SYSTEM, layouts.NO_ASIDE),
)
_PROBLEMS = {
    layouts.REFUSED: "refuses the conversation",
    layouts.REWRITTEN: "rewrites or leaves out a turn",
    layouts.NO_CALLS: "leaves out a tool call or its result",
}


def count_columns(notes: Sequence[Iterable[str]], lost: Counter[tuple[int, str]]) -> dict[str, Array]:
    """For the rows that have these notes, and after them for an empty row that carries each loss."""
    columns = {name: np.zeros(len(notes) + len(lost), np.int32) for name in _COUNTS}
    for row, own in enumerate(notes):
        for name in own:
            columns[name][row] = 1
    for row, ((_, reason), number) in enumerate(lost.items(), len(notes)):
        columns[reason][row] = number
    return columns


def not_shown(source: str, tokenizer: str, reason: str, cause: str) -> InputError:
    return InputError(
        f"{source}: the chat template of {tokenizer} {_PROBLEMS[reason]}{f' ({cause})' if cause else ''}. Use a model "
        "whose template can show it, pass --chat-template, or leave out all such conversations with --on-error skip "
        '(in Python, Chat(on_error="skip")).'
    )
