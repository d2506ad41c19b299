"""Topical-Chat (Gopalakrishnan et al. 2019): its conversations, joined with what each speaker was given to read."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from turnloom._core.counts import changed
from turnloom._io.files import File
from turnloom._io.finding import split_by_name
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import NO_REPLY, FolderCorpus
from turnloom.builders._base.grounded import KNOWLEDGE, ONE_SIDE, Choice, knowledge_columns, one_side
from turnloom.builders._base.signatures import head_of
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.json_records import Search
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import Reader, objects_of
from turnloom.builders._readers.values import as_list, as_object, as_text, as_texts, field, plain_name

__all__ = ["TopicalChatBuilder"]

_Sections = dict[str, list[str]]  # the passages of FS1, AS2 and so on

_LEADS = ("shortened_wiki_lead_section", "summarized_wiki_lead_section")
_CONVERSATIONS = Search(is_record=lambda record: "content" in map(plain_name, record), by_id=True)
_READING_SETS = Search(is_record=lambda record: "agent_1" in record and "config" in record, by_id=True)
_WORD = re.compile(r"\w{4,}")


class TopicalChatBuilder(FolderCorpus):
    """Two people talk about what each was given to read, and mark the sections that each turn draws on."""

    corpus = "topical-chat"
    columns = {**ONE_SIDE, **KNOWLEDGE}
    download_hint = "It is the repository github.com/alexa/Topical-Chat, with conversations and reading_sets."

    def _is_companion(self, file: File) -> bool:
        return bool(re.search(r'"(FS1|\w+_wiki_lead_section)"\s*:', head_of(file, self.config.encoding) or ""))

    def _split_of(self, path: PurePosixPath) -> str | None:
        split, kind = split_by_name(path), re.search("freq|rare", path.name.lower())
        return f"{split}_{kind[0]}" if split and kind else split

    def read(self, reader: Reader) -> Iterator[Example]:
        reading_sets = _reading_sets(reader, self._companion_readers(reader))
        return self._parsed(reader, lambda fields: self._rows(reader, fields, reading_sets), _CONVERSATIONS)

    def _rows(self, reader: Reader, fields: Fields, reading_sets: dict[str, Any]) -> Iterator[Example]:
        content = as_list(fields.need("content"), "content")
        turns = [(as_text(field(turn, "agent"), "agent"), _text(field(turn, "message"))) for turn in content]
        read = reading_sets.get(reader.enclosing.key or fields.take("conversationid", "id", where=_is_text))
        reader.count(changed("conversations with no reading set"), read is None)
        responders = sorted(self._responders(reader, (speaker for speaker, _ in turns)))
        sides = [(agent, side) for agent in responders if (side := one_side(turns, agent, []))]
        reader.count(NO_REPLY, 0 if sides else 1)
        for agent, (replies, row) in sides:
            sections = (read or {}).get(agent, {})
            passages = list(dict.fromkeys(passage for own in sections.values() for passage in own))
            choices = [_choice(content[at], turns[at][1], sections, passages) for at in replies]
            yield row | dict(knowledge_columns(passages, choices))


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _text(message: Any) -> str:
    """The enriched version has a list of sentences."""
    return " ".join(as_texts(message, "message")) if isinstance(message, list) else as_text(message, "message")


def _choice(turn: Any, text: str, sections: _Sections, passages: list[str]) -> Choice:
    """A turn names whole sections. Of their passages, the right one shares the most words with it."""
    sources = as_texts(field(turn, "knowledge_source", default=None) or [], "knowledge_source")
    named, words = [passage for name in sources for passage in sections.get(name, ())], _words(text)
    best = max(named, key=lambda passage: len(words & _words(passage)), default=None)
    return passages, -1 if best is None else passages.index(best)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _reading_sets(reader: Reader, companions: list[Reader]) -> dict[str, dict[str, _Sections]]:
    """By conversation and agent. The repository's own have numbers for texts, until its build.py has fetched them."""
    wiki = [own for own in companions if own.file.path.name == "wiki.json"]
    named = [own for own in companions if own.file.path.name == reader.file.path.name]
    sets = sorted(
        named or [own for own in companions if own not in wiki], key=lambda own: "post" in own.file.path.parent.name
    )
    leads = {number: text for own in wiki for table in own.json(_leads) for number, text in table}
    found: dict[str, dict[str, _Sections]] = {}
    for own in sets[-1:] if named else sets:
        records = own.records(objects_of(own, _READING_SETS), lambda record: _reading_set(record, leads, reader))
        for agents in records:
            found[own.enclosing.key or ""] = agents
    if not found:
        warn(reader, "there is no knowledge. For that, pass the folder that holds conversations and reading_sets.")
    return found


def _leads(record: Any) -> list[tuple[Any, str]]:
    tables = [as_object(field(record, name, default={}), name) for name in _LEADS]
    return [(str(number), as_text(text, "a lead")) for table in tables for text, number in table.items()]


def _reading_set(record: Any, leads: dict[str, str], reader: Reader) -> dict[str, _Sections]:
    config, is_built = field(record, "config"), "article" in record
    article = as_object(record.get("article") or {}, "article")
    parts = {name: [as_text(text, name)] for name, text in article.items() if name.startswith("AS") and text}
    if not is_built:
        warn(reader, "the reading sets lack their fun facts and articles, which the repository's src/build.py adds.")
    agents = {}
    for agent in ("agent_1", "agent_2"):
        sections = {}
        for name, section in as_object(field(record, agent), agent).items():
            lead = field(section, *_LEADS, default="")
            facts = as_texts(field(section, "fun_facts", default=[]), "fun_facts") if is_built else []
            text = leads.get(str(lead), "") if isinstance(lead, int) else as_text(lead, "a lead")
            sections[name] = list(filter(None, [text, *facts]))
        agents[agent] = sections | (parts if config != "C" else {})
    return agents
