"""The rows of any dialogue corpus as talks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.counts import changed, skipped
from turnloom._core.inputs import is_given, optional_texts, parents_of, per_turn, read_texts, refuse
from turnloom._core.ragged import Array, Ragged, is_list, nest
from turnloom._core.roles import NO_TEXT, NO_WORDS, Message, without_address
from turnloom._core.tables import RESPONSES
from turnloom.processing._shared.rounds import Rounds, stripped
from turnloom.processing.chat.talks import Talk
from turnloom.processing.chat.with_roles import NO_QUESTION, NO_REPLY, placeholders, role_columns, talks_with_roles
from turnloom.processing.conversations.stretches import has_stretches

FALSE, TO_NOTHING = skipped("false response"), skipped("reply to a message with no text")
NOT_THE_LAST_SPEAKERS = skipped("a marked response by another than the last speaker")
EMPTY_LEFT_OUT, OFF_PATH = changed("empty turns left out"), changed("other branches left out")

_Round: TypeAlias = tuple[int, list[str], list[str]]  # its row, turns and passages

_ONLY_PLACEHOLDERS = re.compile(NO_WORDS)


class ReadingOptions(NamedTuple):
    knowledge: str
    system_prompt: str
    only_path: bool
    train_on: str | None


def talks_of(
    batch: pa.Table, features: datasets.Features, options: ReadingOptions, is_false: Array
) -> list[list[Talk]]:
    """For each row one, or one for each of its rounds where it has `histories`."""
    names = role_columns(features)
    has_roles = is_given(batch, names[0]) if names else np.zeros(len(batch), bool)
    is_grounded = is_given(batch, "histories") & ~has_roles
    plain, grounded, with_roles = map(np.flatnonzero, (~is_grounded & ~has_roles, is_grounded, has_roles))
    by_row: list[list[Talk]] = [[] for _ in range(len(batch))]
    systems = _systems(batch, options.system_prompt.strip())
    for at, talk in enumerate(_plain(batch.take(plain), options)) if len(plain) else ():
        row = plain[at]
        by_row[row].append(talk._replace(system=systems[row]) if systems[row] else talk)
    for at, turns, passages in _grounded(batch.take(grounded), options.knowledge) if len(grounded) else ():
        # A history in which the responder opens starts with an empty text, which stands for no turn.
        first = int(turns[:1] == [""])
        talk = _talk(turns[first:], [1 + place % 2 for place in range(first, len(turns))], options.train_on == "all")
        by_row[grounded[at]].append(talk._replace(system=systems[grounded[at]], knowledge=passages))
    if len(with_roles):
        own, rows = batch if has_roles.all() else batch.take(with_roles), with_roles.tolist()
        found = talks_with_roles(own, names, options.train_on == "last", [systems[row] for row in rows])
        for row, talk in zip(rows, found, strict=True):
            by_row[row].append(talk)
    for row in np.flatnonzero(is_false):
        by_row[row][-1:] = [Talk(fault=FALSE) for _ in by_row[row][-1:]]
    return by_row


def _systems(batch: pa.Table, prompt: str) -> list[list[str]]:
    """FoCus's persona is the user's. PersonaChat's, which comes with no knowledge, is the responder's own."""
    titles = np.where(is_given(batch, "knowledge"), "About the user:", "About you:").tolist()
    opening = [prompt] if prompt else []
    return [
        [*opening, "\n".join([title, *filter(None, persona)])] if any(persona) else opening
        for title, persona in zip(titles, _chosen(*optional_texts(batch, "persona")), strict=True)
    ]


def _talk(
    texts: Sequence[str],
    people: Sequence[int],
    takes_all: bool,
    parents: Sequence[int] = (),
    marks: Sequence[bool] = (),
    contexts: Sequence[Sequence[int]] = (),
) -> Talk:
    """The last speaker is the assistant. `marks` flag the replies to learn, or else that is the last turn."""
    if not texts or not texts[-1]:
        return Talk(fault=NO_REPLY)
    wanted = {at for at, mark in enumerate(marks) if mark} if marks else {len(texts) - 1}
    turns, places = list[Message](), dict[int, int]()
    targets, answered, lost, has_question = {}, {}, list[str](), False
    for at, (text, person) in enumerate(zip(texts, people, strict=True)):
        if not text:
            continue
        places[at], is_ours, parent = len(turns), person == people[-1], parents[at] if parents else -1
        if is_ours and not contexts:  # a stretch has lost its own, and has only names left in that place
            text = without_address(text)
        is_to_nothing = parent >= 0 and texts[parent] == NO_TEXT and people[parent] != person
        if is_ours and parent in places and not is_to_nothing:
            answered[len(turns)] = places[parent]
        if is_ours and (takes_all or at in wanted):
            problems = {
                NO_REPLY: _ONLY_PLACEHOLDERS.fullmatch(text),
                TO_NOTHING: is_to_nothing,
                NO_QUESTION: not has_question,
            }
            if not (problem := next(filter(problems.get, problems), "")):
                targets[len(turns)] = placeholders(text)
            elif at in wanted:
                lost.append(problem)
        elif at in wanted:  # one row cannot have two people for its assistant
            lost.append(NOT_THE_LAST_SPEAKERS)
        has_question = has_question or not (is_ours or text == NO_TEXT)
        turns.append({"role": "assistant" if is_ours else "user", "content": text})
    if not targets or (lost and len(wanted) == 1):  # the other turns of such a row have had their own
        return Talk(fault=(lost or [NO_REPLY])[-1], lost=lost[:-1])
    needed = {places[own[-1]]: [places[at] for at in own[:-1] if at in places] for own in contexts if own[-1] in places}
    needed = {at: needed.get(at, []) for at in targets} if contexts else {}
    notes = [EMPTY_LEFT_OUT] * (len(turns) < len(texts))
    return Talk(turns, targets, [people[at] for at in places], answered, needed, notes=notes, lost=lost)


def _plain(batch: pa.Table, options: ReadingOptions) -> Iterator[Talk]:
    for name in ["utterances", "speakers", *["reply_to"] * options.only_path]:
        if name not in batch.column_names:  # a column of messages excuses only the rows that have some
            refuse(batch, np.arange(len(batch)), f"there are neither messages nor {name}")
    said, by_row = read_texts(batch, "utterances", 1)
    speakers, takes_all = per_turn(batch, "speakers", by_row.lengths).to_lists(), options.train_on == "all"
    linked = np.flatnonzero(is_given(batch, "reply_to") | options.only_path)
    found = parents_of(batch.take(linked), by_row.lengths[linked]).to_lists() if len(linked) else []
    links = dict(zip(linked.tolist(), found, strict=True))
    responses = batch[RESPONSES].to_pylist() if has_stretches(batch.schema) else [None] * len(batch)
    has_marks = (
        options.train_on != "last" and "is_response" in batch.column_names and is_list(batch["is_response"].type)
    )
    marks = batch["is_response"].to_pylist() if has_marks else [None] * len(batch)
    for row, (texts, people) in enumerate(zip(_chosen(said, by_row), speakers, strict=True)):
        parents = links.get(row, [])
        # A turn that is linked to none answers the one before it.
        if options.only_path and 1 < len(path := _path(parents)) < len(texts):
            talk = _talk([texts[at] for at in path], [people[at] for at in path], takes_all)
            yield talk._replace(notes=[*talk.notes, OFF_PATH])
        else:
            yield _talk(texts, people, takes_all, parents, marks[row] or (), list(map(_context, responses[row] or ())))


def _context(response: dict[str, Any]) -> list[int]:
    """A link never shortens it, so the latest turns come beside those that the link leads to."""
    at = response["turns"][-1]
    return sorted({*response["turns"], *range(at - response["recent"], at)})


def _path(parents: list[int]) -> list[int]:
    """The last turn and its ancestors, in order."""
    path = [len(parents) - 1]
    while parents and parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    return path[::-1]


def _grounded(batch: pa.Table, knowledge: str) -> Iterator[_Round]:
    rounds = Rounds(batch)
    said, history = rounds.texts("histories")
    rounds.refuse(history.lengths == 0, "a round has no turns")
    said = stripped(said)
    passages: list[Any] = [[]] * len(rounds)
    if knowledge == "gold" and {"knowledge_candidates", "knowledge_answer_index"} <= set(batch.column_names):
        passages = _chosen(*rounds.gold_knowledge())
    elif knowledge == "ranked" and "knowledge" in batch.column_names:
        passages = _chosen(*rounds.ranked_knowledge())
    for lines, dialogue, known in zip(_chosen(said, history), rounds.dialogue, passages, strict=True):
        yield dialogue, [] if len(lines) % 2 else lines, known


def _chosen(items: pa.Array, indices: Ragged) -> list[list[str]]:
    return list(nest(stripped(items.take(indices.values)), indices.offsets).to_pylist())
