"""Wizard of Wikipedia (Dinan et al. 2019), as ParlAI has it or as the Hub's lists of posts and responses."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import datasets

from turnloom._io.files import File
from turnloom._io.finding import split_by_name
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import NO_REPLY, FolderCorpus
from turnloom.builders._base.grounded import KNOWLEDGE, ONE_SIDE, Choice, knowledge_columns, one_side
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_int, as_list, as_object, as_text, as_texts, field, shown, side_by_side
from turnloom.errors import RecordError
from turnloom.processing.conversations.examples import Turn

__all__ = ["WizardOfWikipediaBuilder"]

_WIZARD, _APPRENTICE, _NONE_USED = "wizard", "apprentice", "no_passages_used"


class _Dialogue(NamedTuple):
    topic: str
    turns: list[Turn]
    choices: dict[int, Choice]  # by the place of the wizard's turn
    passages: list[str]


class WizardOfWikipediaBuilder(FolderCorpus):
    """Dialogues in which a wizard grounds each reply in a sentence from Wikipedia."""

    corpus = "wizard-of-wikipedia"
    columns = {**ONE_SIDE, "topic": datasets.Value("string"), **KNOWLEDGE}
    download_hint = "ParlAI's task wizard_of_wikipedia downloads it."

    def read(self, reader: Reader) -> Iterator[Example]:
        return self._parsed(reader, lambda fields: self._rows(reader, fields))

    def _select(self, files: list[File]) -> list[File]:
        """Beside the splits, data.json holds them all again."""
        files = super()._select(files)
        return [file for file in files if self._split_of(file.path)] or files

    def _split_of(self, path: PurePosixPath) -> str | None:
        split, name = split_by_name(path), path.name.lower()
        if split in (None, "train"):
            return split
        return f"{split}_unseen" if "topic_split" in name or "unseen" in name else split

    def _rows(self, reader: Reader, fields: Fields) -> Iterator[Example]:
        persona = [text for text in [as_text(fields.take("persona") or "", "persona")] if text]
        dialogue = _from_posts(fields) if fields.get("post") else _from_parlai(fields)
        responders = self._responders(reader, (speaker for speaker, _ in dialogue.turns), [_WIZARD])
        sides = [side for who in sorted(responders) if (side := one_side(dialogue.turns, who, persona))]
        reader.count(NO_REPLY, 0 if sides else 1)
        for replies, row in sides:
            choices = [dialogue.choices.get(at, ([], -1)) for at in replies]
            yield row | {"topic": dialogue.topic, **knowledge_columns(dialogue.passages, choices)}


def _from_parlai(fields: Fields) -> _Dialogue:
    """The wizard saw the topic's passage, and those that were retrieved for the last two turns."""
    topic = as_text(fields.need("chosentopic"), "chosen_topic")
    retrieved = [[as_texts(fields.take("chosentopicpassage") or [], "chosen_topic_passage")]]
    dialogue, shown_passages = _Dialogue(topic, [], {}, []), dict[str, None]()
    for turn in as_list(fields.need("dialog"), "dialog"):
        speaker = as_text(field(turn, "speaker"), "speaker").rpartition("_")[2].lower()
        if speaker not in (_WIZARD, _APPRENTICE):
            raise RecordError("unknown role", f"the speaker {shown(speaker)} is neither Wizard nor Apprentice")
        if speaker == _WIZARD:
            if not dialogue.turns:  # who opens has the topic to answer
                dialogue.turns.append((_APPRENTICE, topic))
            offered = [passage for own in (retrieved[0], *retrieved[:0:-1][:2]) for passage in own]
            shown_passages |= dict.fromkeys(map(" ".join, offered))
            checked = _values(field(turn, "checked_sentence", default=None), "checked_sentence")
            used = next((text for text in as_texts(checked, "checked_sentence") if text != _NONE_USED), None)
            dialogue.choices[len(dialogue.turns)] = _choice([text for own in offered for text in own], used)
        dialogue.turns.append((speaker, as_text(field(turn, "text"), "text")))
        found = as_list(field(turn, "retrieved_passages", default=None) or [], "retrieved_passages")
        retrieved.append([as_texts(own, "a passage") for titled in found for own in _values(titled, "a passage")])
    return dialogue._replace(passages=list(filter(None, shown_passages)))


def _from_posts(fields: Fields) -> _Dialogue:
    topics = as_texts(fields.take("topics") or [""], "topics")
    dialogue, sentences = _Dialogue(topics[0], [], {}, []), dict[str, None]()
    rounds = side_by_side("post and response", *map(fields.need, ("post", "response", "knowledge", "labels")))
    for post, response, knowledge, label in rounds:
        offered = [text.rpartition("__knowledge__")[2].strip() for text in as_texts(knowledge, "knowledge")]
        if not 0 <= (at := as_int(label, "labels")) < len(offered):
            raise RecordError("bad link", f"a label is {at}, of {len(offered)} candidates")
        choice = _choice(offered, None if offered[at] == _NONE_USED else offered[at])
        dialogue.turns.extend([(_APPRENTICE, as_text(post, "post")), (_WIZARD, as_text(response, "response"))])
        dialogue.choices[len(dialogue.turns) - 1] = choice
        sentences |= dict.fromkeys(choice[0])
    return dialogue._replace(passages=list(sentences))


def _choice(offered: list[str], used: str | None) -> Choice:
    """The sentence that was used is a candidate even where the file does not list it."""
    candidates = [text for text in dict.fromkeys([*offered, used]) if text and text != _NONE_USED]
    return candidates, candidates.index(used) if used else -1


def _values(titled: Any, what: str) -> list[Any]:
    return [] if titled is None else list(as_object(titled, what).values())
