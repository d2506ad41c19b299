"""The counts of a batch of chat rows, and the error for a conversation that the template cannot show."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from turnloom._core.counts import counted
from turnloom._core.ragged import Array
from turnloom.errors import InputError
from turnloom.processing.chat import fitting, layouts, reading, with_roles
from turnloom.processing.chat.talks import Talk

_REPLIES = counted("replies")

_COUNTS = (
    *(
        reading.FALSE,
        reading.TO_NOTHING,
        reading.NOT_THE_LAST_SPEAKERS,
        with_roles.HAS_MEDIA,
        with_roles.NO_QUESTION,
        with_roles.NO_REPLY,
    ),
    *(fitting.TOO_LONG, fitting.NO_OPENING, layouts.REFUSED, layouts.REWRITTEN, layouts.NO_CALLS),
    *(fitting.OLDEST_DROPPED, fitting.KNOWLEDGE_DROPPED, fitting.SYSTEM_MOVED),
    *(reading.EMPTY_LEFT_OUT, reading.OFF_PATH, with_roles.UNANSWERED),
    *(layouts.NO_REASONING, layouts.NO_SYSTEM, layouts.NO_ASIDE, _REPLIES),
)
_PROBLEMS = {
    layouts.REFUSED: "refuses the conversation",
    layouts.REWRITTEN: "rewrites or leaves out a turn",
    layouts.NO_CALLS: "leaves out a tool call or its result",
}


def losses(talks: Sequence[Talk], fitted: fitting.Fitted) -> Counter[tuple[int, str]]:
    """What is in no row, by talk and reason."""
    unread = Counter((at, reason) for at, talk in enumerate(talks) for reason in (talk.fault, *talk.lost) if reason)
    return unread + fitted.lost + Counter((at, reason) for at, (reason, _) in fitted.faults.items())


def count_columns(talks: Sequence[Talk], rows: list[fitting.Row], lost: Counter[tuple[int, str]]) -> dict[str, Array]:
    """For these rows, and after them for an empty row that carries each loss. A talk's own notes go with its first."""
    columns = {name: np.zeros(len(rows) + len(lost), np.int32) for name in _COUNTS}
    columns[_REPLIES][: len(rows)] = [len(row.shown.replies) for row in rows]
    for at, row in enumerate(rows):
        for name in [*row.notes, *(() if at and rows[at - 1].talk == row.talk else talks[row.talk].notes)]:
            columns[name][at] = 1
    for at, ((_, reason), number) in enumerate(lost.items(), len(rows)):
        columns[reason][at] = number
    return columns


def not_shown(source: str, tokenizer: str, reason: str, cause: str) -> InputError:
    return InputError(
        f"{source}: the chat template of {tokenizer} {_PROBLEMS[reason]}{f' ({cause})' if cause else ''}. Use a model "
        "whose template can show it, pass --chat-template, or leave out all such conversations with --on-error skip "
        '(in Python, Chat(on_error="skip")).'
    )
