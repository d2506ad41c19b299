"""The rows of any dialogue corpus, or of any dataset with `messages`, as talks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.counts import changed, skipped
from turnloom._core.inputs import is_given, optional_texts, read_texts, refuse
from turnloom._core.json_columns import decoded, stored_type, without_nulls
from turnloom._core.ragged import Array, Ragged, nest, numbers
from turnloom._core.roles import MEDIA, NO_TEXT, by_speaker, parsed, tools_in, without_parts
from turnloom.errors import RecordError
from turnloom.processing._shared.conversations import parents_of, per_turn
from turnloom.processing._shared.rounds import Rounds, best_paragraphs, stripped
from turnloom.processing._shared.vocabulary import split_words
from turnloom.processing.chat.talks import Talk, is_target

FALSE, NO_REPLY, NO_QUESTION = skipped("false response"), skipped("no reply"), skipped("no turn by anyone else")
HAS_MEDIA, EMPTY_LEFT_OUT, OFF_PATH = (
    skipped(MEDIA),
    changed("empty turns left out"),
    changed("other branches left out"),
)

_Round: TypeAlias = tuple[int, list[tuple[str, str]], list[str]]  # its row, turns and passages


class ReadingOptions(NamedTuple):
    knowledge: str
    system_prompt: str
    only_path: bool


def talks_of(
    batch: pa.Table, features: datasets.Features, options: ReadingOptions, is_false: Array
) -> list[list[Talk]]:
    """For each row one, or one for each of its rounds where it has `histories`."""
    has_roles = is_given(batch, "messages") & holds_messages(features)
    is_grounded = is_given(batch, "histories") & ~has_roles
    plain, grounded, with_roles = map(np.flatnonzero, (~is_grounded & ~has_roles, is_grounded, has_roles))
    by_row: list[list[Talk]] = [[] for _ in range(len(batch))]
    systems = _systems(batch, options.system_prompt.strip())
    for at, talk in enumerate(_plain(batch.take(plain), options.only_path)) if len(plain) else ():
        row = plain[at]
        by_row[row].append(talk._replace(system=systems[row]) if systems[row] else talk)
    for at, turns, passages in _grounded(batch.take(grounded), options.knowledge) if len(grounded) else ():
        talk = _talk(turns, is_history=True)
        by_row[grounded[at]].append(talk._replace(system=systems[grounded[at]], knowledge=passages))
    for at, talk in enumerate(_with_roles(batch.take(with_roles))) if len(with_roles) else ():
        by_row[with_roles[at]].append(_with_prompt(talk, systems[with_roles[at]]))
    for row in np.flatnonzero(is_false):
        by_row[row][-1:] = [talk._replace(fault=FALSE) for talk in by_row[row][-1:]]
    return by_row


def holds_messages(features: datasets.Features) -> bool:
    """Beside `utterances`, a column of that name may hold anything, such as their number."""
    feature = features.get("messages")
    item = getattr(feature, "feature", feature)
    has_roles = isinstance(item, datasets.Json) or (isinstance(item, dict) and "role" in item)
    return feature is not None and (has_roles or "utterances" not in features)


def _systems(batch: pa.Table, prompt: str) -> list[list[str]]:
    """FoCus's persona is the user's. PersonaChat's, which comes with no knowledge, is the responder's own."""
    titles = np.where(is_given(batch, "knowledge"), "About the user:", "About you:").tolist()
    opening = [prompt] if prompt else []
    return [
        [*opening, "\n".join([title, *filter(None, persona)])] if any(persona) else opening
        for title, persona in zip(titles, _chosen(*optional_texts(batch, "persona")), strict=True)
    ]


def _talk(turns: list[tuple[str, str]], notes: Sequence[str] = (), is_history: bool = False) -> Talk:
    if not turns or turns[-1][1] in ("", NO_TEXT):
        return Talk((), (), fault=NO_REPLY)
    said = [turn for turn in turns if turn[1]]
    questions = [at for at, turn in enumerate(said) if turn[0] == "user"]
    # A history in which the responder opens starts with an empty text, which stands for no turn.
    notes = [*notes, EMPTY_LEFT_OUT] if not all(text for _, text in turns[is_history:]) else notes
    return Talk(said, questions, fault="" if questions else NO_QUESTION, notes=notes)


def _plain(batch: pa.Table, only_path: bool) -> Iterator[Talk]:
    said, by_row = read_texts(batch, "utterances", 1)
    for name in ["speakers", "reply_to"] if only_path else ["speakers"]:
        if name not in batch.column_names:  # a column of messages excuses only the rows that have some
            refuse(batch, np.arange(len(batch)), f"there are neither messages nor {name}")
    speakers = per_turn(batch, "speakers", by_row.lengths).to_arrow().to_pylist()
    paths = map(_path, parents_of(batch, by_row.lengths).to_arrow().to_pylist()) if only_path else [[]] * len(batch)
    for texts, people, path in zip(_chosen(said, by_row), speakers, paths, strict=True):
        if 1 < len(path) < len(texts):  # a turn that is linked to none answers the one before it
            yield _talk(by_speaker([texts[at] for at in path], [people[at] for at in path]), [OFF_PATH])
        else:
            yield _talk(by_speaker(texts, people))


def _path(parents: list[int]) -> list[int]:
    """The last turn and its ancestors, in order."""
    path = [len(parents) - 1]
    while parents and parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    return path[::-1]


def _with_roles(batch: pa.Table) -> Iterator[Talk]:
    rows = zip(_decoded(batch, "messages"), _decoded(batch, "tools"), strict=True)
    for row, (given, tools) in enumerate(rows):
        try:
            if not isinstance(given := parsed(given), list):
                raise RecordError("not a list", "messages must be a list of objects with role and content")
            messages, tools = [without_parts(parsed(message)) for message in given], tools_in(tools)
        except RecordError as error:
            refuse(batch, np.array([] if error.reason == MEDIA else [row]), str(error))
            yield Talk((), (), fault=HAS_MEDIA)
            continue
        last = max((at for at, message in enumerate(messages) if is_target(message)), default=0)
        questions = [at for at, message in enumerate(messages[:last]) if message["role"] == "user"]
        fault = "" if questions else NO_QUESTION if any(map(is_target, messages)) else NO_REPLY
        yield Talk(messages, questions, tools=tools, has_roles=True, fault=fault)


def _decoded(batch: pa.Table, name: str) -> list[Any]:
    if name not in batch.column_names:
        return [None] * len(batch)
    values, kind = batch[name].to_pylist(), batch[name].type
    return without_nulls(values) if stored_type(kind) == kind else [decoded(value, kind) for value in values]


def _with_prompt(talk: Talk, system: list[str]) -> Talk:
    """A prompt that was asked for opens the conversation's own system message."""
    if not system or talk.fault or talk.turns[0]["role"] != "system":
        return talk._replace(system=system)
    own, *others = talk.turns
    return talk._replace(turns=[own | {"content": "\n\n".join([*system, own.get("content", "")])}, *others])


def _grounded(batch: pa.Table, knowledge: str) -> Iterator[_Round]:
    rounds = Rounds(batch)
    said, history = rounds.texts("histories")
    rounds.refuse(history.lengths == 0, "a round has no turns")
    said = stripped(said)
    passages: list[Any] = [[]] * len(rounds)
    if knowledge == "gold" and {"knowledge_candidates", "knowledge_answer_index"} <= set(batch.column_names):
        offered, candidates = rounds.texts("knowledge_candidates", optional=True)
        answers = rounds.answers(candidates)
        passages = _chosen(offered, candidates.cut(np.maximum(answers, 0), answers >= 0))
    elif knowledge == "ranked" and "knowledge" in batch.column_names:
        offered, by_dialogue = optional_texts(batch, "knowledge")
        words = _word_ids(pa.concat_arrays([offered, said.take(history.offsets[1:] - 2 + history.lengths % 2)]))
        paragraphs, questions = words.take(np.arange(len(offered))), words.take(np.arange(len(offered), len(words)))
        passages = _chosen(offered, best_paragraphs(paragraphs, by_dialogue.offsets, questions, rounds.dialogue))
    for lines, dialogue, known in zip(_chosen(said, history), rounds.dialogue, passages, strict=True):
        turns = [("assistant" if at % 2 else "user", text) for at, text in enumerate(lines)]
        yield dialogue, [] if len(turns) % 2 else turns, known


def _word_ids(texts: pa.Array) -> Ragged:
    """Paragraphs are ranked over lower-case words, so that every tokenizer and style gets the same ones."""
    words, offsets = split_words(pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pM\pN]+", " "))
    return Ragged(numbers(words.dictionary_encode().indices), offsets)


def _chosen(items: pa.Array, indices: Ragged) -> list[list[str]]:
    return list(nest(stripped(items.take(indices.values)), indices.offsets).to_pylist())
