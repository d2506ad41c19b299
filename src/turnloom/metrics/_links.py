"""Reply links and the conversations that they form, as Kummerfeld et al. (2019) score them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from turnloom.errors import InputError
from turnloom.metrics._arrays import as_array, as_flags, mean

_Parents = list[set[int]]  # a message that starts a thread has itself


def links(predicted: Any, true: Any, scored: Any = None) -> dict[str, float]:
    """Score predicted reply links against the true ones.

    `link_precision`, `link_recall` and `link_f1` count a start of a thread as a link, as the papers do, and the three
    `reply_` figures do not. `accuracy` is the share of messages with a right parent, or rightly none. `conversation_f1`
    counts a conversation of two or more messages as right only if it has exactly the true ones.

    Args:
        predicted, true: For each message its parent's index, or a list of them. A start of a thread has -1, None or
            its own index. Or two tables of the same messages, such as `turnloom.link` and `load_messages` give.
        scored: Flags the messages that count. By default all do, or in a table that has `starts_thread`, those whose
            link it knows.

    Example:
        turnloom.metrics.links([-1, 0, 1], [-1, 0, 0])["accuracy"]
    """
    ours, theirs = _parents(predicted), _parents(true)
    if scored is None and "starts_thread" in getattr(true, "column_names", ()):
        scored = [bool(starts) or at not in theirs[at] for at, starts in enumerate(true["starts_thread"][:])]
    flags = np.ones(len(theirs), bool) if scored is None else as_flags(scored)
    if not len(ours) == len(theirs) == len(flags):
        raise InputError(
            f"There are {len(ours):,} predictions for {len(theirs):,} messages and {len(flags):,} flags. Give one each."
        )
    places = np.flatnonzero(flags).tolist()
    pairs = [{(at, parent) for at in places for parent in own[at]} for own in (ours, theirs)]
    replies = [{pair for pair in own if pair[0] != pair[1]} for own in pairs]
    return {
        "accuracy": mean(np.array([bool(ours[at] & theirs[at]) for at in places])),
        **_figures("link", *pairs),
        **_figures("reply", *replies),
        **_figures("conversation", *(_conversations(own, places) for own in replies)),
        "scored": float(len(places)),
    }


def _parents(given: Any) -> _Parents:
    if hasattr(given, "column_names"):
        given = _parents_in(given)
    elif not isinstance(given, list | tuple):
        given = as_array(given, "A list of parents").tolist()
    found = []
    for at, own in enumerate(given):
        listed = [parent for parent in (own if isinstance(own, Iterable) else [own]) if parent not in (None, -1)]
        if not all(isinstance(parent, int | np.integer) and 0 <= parent <= at for parent in listed):
            raise InputError(f"Message {at} has the parent {own!r}. Give the index of an earlier message, or -1.")
        found.append(set(map(int, listed)) or {at})
    return found


def _parents_in(messages: Any) -> list[int]:
    if missing := [name for name in ("id", "parent") if name not in messages.column_names]:
        raise InputError(f"A table of messages needs the column {missing[0]}. Pass what turnloom.link returns.")
    chats = messages["chat"][:] if "chat" in messages.column_names else [0] * len(messages)
    places, found = dict[tuple[Any, Any], int](), []
    for at, (chat, id, parent) in enumerate(zip(chats, messages["id"][:], messages["parent"][:], strict=True)):
        found.append(-1 if parent is None else places.get((chat, parent), -1))
        places[chat, id] = at
    return found


def _conversations(replies: set[tuple[int, int]], places: Sequence[int]) -> set[frozenset[int]]:
    """The scored messages that links join, also through a message that is not scored."""
    leaders: dict[int, int] = {}

    def leader_of(at: int) -> int:
        while leaders.setdefault(at, at) != at:
            leaders[at] = at = leaders[leaders[at]]
        return at

    for one, other in replies:
        leaders[leader_of(one)] = leader_of(other)
    groups: dict[int, set[int]] = {}
    for at in places:
        groups.setdefault(leader_of(at), set()).add(at)
    return {frozenset(group) for group in groups.values() if len(group) > 1}


def _figures(name: str, ours: set[Any], theirs: set[Any]) -> dict[str, float]:
    right = len(ours & theirs)
    totals = {"precision": len(ours), "recall": len(theirs), "f1": (len(ours) + len(theirs)) / 2}
    return {f"{name}_{kind}": right / total if total else float("nan") for kind, total in totals.items()}
