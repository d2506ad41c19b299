"""The corpus: its files, and a row from a conversation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import datasets

from turnloom._core.json_columns import safely_spelled
from turnloom._core.options import option
from turnloom._core.roles import REASONING_KEYS, Message, json_text, turns_in
from turnloom._core.tables import DIALOGUE
from turnloom._io.files import File
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.line_parts import LinesCorpus, Seam, json_seam
from turnloom.builders._readers.columnar import columnar_rows, is_columnar
from turnloom.builders._readers.config import CorpusConfig
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_flag, as_text, field
from turnloom.builders.conversations.layouts import conversation_of, speaker_numbers


@dataclass
class _Config(CorpusConfig):
    reasoning_as: Literal["reasoning_content", "thinking", "tags"] | None = option(
        None, "Where your chat template looks for reasoning: under one of these keys, or in <think> tags in the text."
    )


class ConversationsBuilder(LinesCorpus):
    """Conversations with roles, tools and reasoning: OpenAI's and TRL's messages, ShareGPT, Alpaca or plain lists."""

    corpus = "conversations"
    columns = {
        **DIALOGUE,
        "label": datasets.Value("int32"),
        "messages": datasets.List(datasets.Json()),
        "tools": datasets.List(datasets.Json()),
    }
    suffixes = (".json", ".jsonl", ".ndjson", ".parquet", ".arrow")
    BUILDER_CONFIG_CLASS = _Config
    download_hint = "It is any file of conversations."

    def read(self, reader: Reader) -> Iterator[Example]:
        if is_columnar(reader.file):
            return reader.records(enumerate(columnar_rows(reader.file), 1), self._row, unit="row")
        return reader.json(self._row, inside=["data"])

    def _seam(self, file: File) -> Seam | None:
        return None if is_columnar(file) else json_seam(file, self.config.encoding)

    def _select(self, files: list[File]) -> list[File]:
        """Beside shards, as in turnloom's own outputs and the Hub's repositories, JSON describes the data."""
        files = [file for file in super()._select(files) if file.path.name != "dataset_info.json"]
        return [file for file in files if file.path.suffix.lower() in (".parquet", ".arrow")] or files

    def _row(self, record: Any) -> Example:
        messages, tools, turns = conversation_of(record)
        if self.config.reasoning_as:
            messages = [_with_reasoning_as(message, self.config.reasoning_as) for message in messages]
        turns = turns or turns_in(messages)
        speakers = speaker_numbers(turns)
        return {
            "utterances": [text for _, text in turns],
            "speakers": speakers,
            "addressees": [-1, *speakers][:-1],
            "reply_to": list(range(-1, len(turns) - 1)),
            "label": _label(field(record, "label", default=None)),
            "messages": [_as_json(message) for message in messages],
            "tools": [_as_json(tool) for tool in tools] or None,
        }


def _with_reasoning_as(message: Message, place: str) -> Message:
    reasoning = next((message[key] for key in REASONING_KEYS if message.get(key)), None)
    if reasoning is None:
        return message
    rest = {key: value for key, value in message.items() if key not in REASONING_KEYS}
    if place == "tags":
        return rest | {"content": f"<think>\n{reasoning}\n</think>\n\n{message['content']}"}
    return rest | {place: reasoning}


def _label(value: Any) -> int:
    """A list or a word is some other label, such as each turn's emotion or the topic."""
    is_word = isinstance(value, str) and value.strip().lower() not in ("true", "false") and not value[:1].isdigit()
    return 1 if value is None or is_word or isinstance(value, list | dict) else as_flag(value)


def _as_json(value: Any) -> str:
    return as_text(safely_spelled(json_text(value)), "a message")
