"""The corpus: its files, and the rows of a conversation."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import datasets
import pyarrow as pa

from turnloom._cache.reports import Tally
from turnloom._core.json_columns import stored_schema
from turnloom._core.options import option
from turnloom._core.roles import REASONING_KEYS, SYSTEM_ROLES, Message, turns_in, without_parts
from turnloom._core.tables import OBJECTS
from turnloom._io.files import File
from turnloom._io.finding import split_by_name
from turnloom._io.parts import Part
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import NO_REPLY, REPLIES, DialogueConfig, DialogueCorpus
from turnloom.builders._base.line_parts import LinesCorpus, Seam, json_seam
from turnloom.builders._readers.arrow_parts import plain_lines, with_origin
from turnloom.builders._readers.notes import pass_over
from turnloom.builders._readers.reader import Reader, unit_of
from turnloom.builders._readers.values import as_texts
from turnloom.builders.conversations.layouts import Conversation, conversation_of
from turnloom.builders.conversations.plain import plain_columns
from turnloom.builders.conversations.records import records_of
from turnloom.builders.conversations.turns import Item, messages_of
from turnloom.processing.conversations.examples import as_context, model_row, stored, thread_of
from turnloom.processing.conversations.replies import is_masked
from turnloom.processing.conversations.role_names import is_with_a_model, model_role, responders_among

_NOT_DATA = ("dataset_info", "dataset_infos", "schema")


@dataclass
class _Config(DialogueConfig):
    reasoning_as: Literal["reasoning_content", "thinking", "tags"] | None = option(
        None, "Where your chat template looks for reasoning: under one of these keys, or in <think> tags in the text."
    )


class ConversationsBuilder(DialogueCorpus, LinesCorpus):
    """Conversations with a model, in any provider's or trainer's layout; questions and answers; recorded dialogues."""

    corpus = "conversations"
    columns = {
        **REPLIES,
        "label": datasets.Value("int32"),
        "score": datasets.Value("float32"),
        "tools": OBJECTS,
        "rejected": OBJECTS,
        "chat_template_kwargs": datasets.Json(),
    }
    suffixes = (".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".csv", ".tsv", ".xlsx")
    BUILDER_CONFIG_CLASS = _Config
    _holds_gil = True
    download_hint = "It is any file of conversations."

    def read(self, reader: Reader) -> Iterator[Example]:
        found = reader.records(records_of(reader), lambda record: self._rows(reader, record), unit_of(reader))
        return (row for rows in found for row in rows)

    def _seam(self, file: File) -> Seam | None:
        return json_seam(file, self.config.encoding)

    def _plain_table(self, part: Part, tally: Tally) -> pa.Table | None:
        if not (columns := (lines := plain_lines(part)) and plain_columns(lines)):
            return None
        table, schema = with_origin(part, columns), self.info.features.arrow_schema
        for field in stored_schema(schema):
            table = (
                table
                if field.name in table.column_names
                else table.append_column(field, pa.nulls(len(table), field.type))
            )
        return table.select(schema.names).cast(schema)

    def _select(self, files: list[File]) -> list[File]:
        """Beside shards, as in turnloom's own outputs and the Hub's repositories, JSON describes the data."""
        files = [file for file in super()._select(files) if file.path.stem not in _NOT_DATA]
        for suffixes in ((".parquet", ".arrow"), (".json", ".jsonl", ".ndjson")):
            if found := [file for file in files if file.path.suffix.lower() in suffixes]:
                taken = {None, *(split_by_name(file.path) or "train" for file in found)}
                tables = [file for file in files if file.path.suffix.lower() in (".csv", ".tsv", ".xlsx")]
                return found + [file for file in tables if split_by_name(file.path) not in taken]
        return files

    def _rows(self, reader: Reader, record: Any) -> list[Example]:
        conversation = conversation_of(record)
        pass_over(reader, conversation.unread)
        shared: Example = {"label": conversation.label, "tools": conversation.tools or None, "rejected": None}
        shared["score"] = None
        shared["chat_template_kwargs"] = stored([conversation.options])[0] if conversation.options else None
        rows = []
        scores = conversation.scores if len(conversation.scores) == max(len(conversation.answers), 1) else ()
        best = max((score for score in scores if score is not None), default=None)
        for answer, score in itertools.zip_longest(conversation.answers or [[]], scores):
            items = [*conversation.items, *answer]
            speakers = [item["role"] for item in items]
            if conversation.is_story:
                rows += self._recorded_rows(reader, items, 0, speakers)
            elif is_with_a_model(speakers) and not self._wants_another_speaker(reader, speakers):
                judged = {"score": score} | ({} if score == best else {"label": 0})  # only the best is to be learned
                rows += [row | judged for row in self._model_rows(reader, conversation, answer)]
            else:
                rows += self._recorded_rows(reader, items, len(conversation.items) if answer else 0)
        texts = [*(shared["tools"] or ()), shared["chat_template_kwargs"] or ""]
        for row in rows:
            as_texts([*row["utterances"], *row["messages"], *texts], "a message")
        return [shared | row for row in rows]

    def _wants_another_speaker(self, reader: Reader, speakers: list[str]) -> bool:
        """As for a model of the user."""
        return bool(self.config.assistant) and self._responders(reader, speakers) != responders_among(speakers)

    def _model_rows(self, reader: Reader, conversation: Conversation, answer: list[Item]) -> list[Example]:
        messages = self._messages([*conversation.items, *answer])
        if answer:  # only that is to be learned
            given = len(messages) - len(self._messages(answer))
            messages[:given] = as_context(messages[:given])
        if (row := model_row(messages)) is None:
            reader.count(NO_REPLY)
            return []
        rejected = as_texts(stored(self._messages(conversation.rejected)), "rejected") or None
        shared = row["utterances"]
        if len(conversation.scores) > 1:  # ranks compare only within their record
            shared = [str(conversation.items), str(conversation.answers)]
        elif len(conversation.answers) > 1:
            shared = [text for _, text in turns_in(messages[:given])] or shared
        elif conversation.scores:  # its rivals are other records
            shared = shared[:-1]
        return [row | {"rejected": rejected, "thread": thread_of(shared)}]

    def _recorded_rows(
        self, reader: Reader, items: list[Item], context: int, responders: Sequence[str] = ()
    ) -> list[Example]:
        """The first `context` items get no rows."""
        pass_over(reader, (key for item in items for key in item if key not in ("role", "content")))
        messages = [without_parts({"role": item["role"], "content": item["content"]}) for item in items]
        speakers = [item["role"] for item in items]
        answering = responders or responders_among(speakers[1:])
        is_prompt = model_role(speakers[0]) in SYSTEM_ROLES and speakers[0] not in answering
        system = [messages.pop(0) | {"role": "system"}] if is_prompt else []
        turns = [(message["role"], message["content"]) for message in messages]
        ends = ((places[-1] + len(system), row) for places, row in self._replies(reader, turns, system, responders))
        return [row for end, row in ends if end >= context and not is_masked(items[end])]

    def _messages(self, items: list[Item]) -> list[Message]:
        messages, place = messages_of(items) if items else [], self.config.reasoning_as
        return [_with_reasoning_as(message, place) for message in messages] if place else messages


def _with_reasoning_as(message: Message, place: str) -> Message:
    reasoning = next((message[key] for key in REASONING_KEYS if message.get(key)), None)
    if reasoning is None:
        return message
    rest = {key: value for key, value in message.items() if key not in REASONING_KEYS}
    if place == "tags":
        return rest | {"content": f"<think>\n{reasoning}\n</think>\n\n{message['content']}"}
    return rest | {place: reasoning}
