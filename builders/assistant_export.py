"""Somebody's own conversations, as ChatGPT and Claude export them."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from turnloom._core.counts import changed, counted
from turnloom._core.roles import NO_TEXT, Message
from turnloom.builders._base.corpus import Example
from turnloom.builders._base.dialogue_corpus import NO_REPLY, FolderCorpus
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.reader import Reader
from turnloom.builders._readers.values import as_list, as_object, as_text, field, shown
from turnloom.errors import RecordError
from turnloom.processing.conversations.examples import model_row, thread_of
from turnloom.processing.conversations.role_names import model_role

__all__ = ["AssistantExportBuilder"]

# ChatGPT's marks for a source. They refer to search results that the user never saw as text.
_CITATION = re.compile(" ?(?:【\\d+(?::\\d+)?†[^】\n]*】|\ue200cite\ue202[^\ue201]*\ue201)")
_ATTACHMENTS = changed("messages whose attachments are left out")


class AssistantExportBuilder(FolderCorpus):
    """The conversations.json of a ChatGPT or Claude account, along the branch of each chat that was last shown."""

    corpus = "assistant-export"
    suffixes = (".json", ".jsonl", ".ndjson")
    download_hint = "Use Export data in the settings of ChatGPT or Claude."
    _is_private = True

    def read(self, reader: Reader) -> Iterator[Example]:
        return self._parsed(reader, lambda fields: self._rows(reader, fields))

    def _rows(self, reader: Reader, fields: Fields) -> Iterator[Example]:
        is_claude = fields.get("chatmessages") is not None
        turns = [turn for turn in (_from_claude if is_claude else _from_chatgpt)(fields, reader) if turn[1]]
        runs = itertools.groupby(turns, lambda turn: turn[0])
        messages: list[Message] = [{"role": role, "content": "\n\n".join(own for _, own in run)} for role, run in runs]
        if self.config.assistant and self._responders(reader, (role for role, _ in turns)) != {"assistant"}:
            yield from (row for _, row in self._replies(reader, [(own["role"], own["content"]) for own in messages]))
        elif row := model_row(messages):
            yield row | {"thread": thread_of(row["utterances"])}
        else:
            reader.count(NO_REPLY)


def _from_chatgpt(fields: Fields, reader: Reader) -> Iterator[tuple[str, str]]:
    nodes = as_object(fields.need("mapping"), "mapping")
    parents = {id: field(node, "parent", default=None) for id, node in nodes.items()}
    for id in _branch(parents, fields.take("currentnode"), reader):
        if not (message := field(nodes[id], "message", default=None)):
            continue
        role = model_role(as_text(field(field(message, "author"), "role"), "role"))
        content = field(message, "content", default=None) or {}
        metadata = field(message, "metadata", default=None) or {}
        is_hidden = field(metadata, "is_visually_hidden_from_conversation", default=False)
        is_text = field(content, "content_type", default=None) in ("text", "multimodal_text")
        is_said = role in ("user", "assistant") and message.get("recipient") in (None, "all")
        if is_hidden or not (is_text and is_said):
            reader.count(counted("hidden messages and tools' steps passed over"))
            continue
        parts = as_list(field(content, "parts", default=None) or [], "parts")
        texts = [part.get("text") if isinstance(part, dict) else part for part in parts]  # speech has a transcript
        said = "\n".join(as_text(text, "a part") for text in texts if text)
        has_attachment = any(isinstance(part, dict) and "image" in str(part.get("content_type")) for part in parts)
        reader.count(_ATTACHMENTS, has_attachment)
        yield str(role), (_CITATION.sub("", said) if role == "assistant" else said) or NO_TEXT * has_attachment


def _from_claude(fields: Fields, reader: Reader) -> Iterator[tuple[str, str]]:
    messages = as_list(fields.need("chatmessages"), "chat_messages")
    if any(field(message, "parent_message_uuid", default=None) for message in messages):
        by_id = {as_text(field(message, "uuid"), "uuid"): message for message in messages}
        parents = {id: field(message, "parent_message_uuid", default=None) for id, message in by_id.items()}
        messages = [by_id[id] for id in _branch(parents, fields.take("currentleafmessageuuid"), reader)]
    for message in messages:
        sender = as_text(field(message, "sender"), "sender")
        if (role := model_role(sender)) not in ("user", "assistant"):
            raise RecordError("unknown role", f"the sender {shown(sender)} is neither human nor assistant")
        blocks = as_list(field(message, "content", default=None) or [], "content")
        texts = [field(block, "text") for block in blocks if field(block, "type") == "text"]
        reader.count(counted("hidden messages and tools' steps passed over"), len(blocks) - len(texts))
        said = "\n\n".join(as_text(text, "text") for text in (texts if blocks else [field(message, "text")]) if text)
        has_attachment = bool(message.get("attachments") or message.get("files"))
        reader.count(_ATTACHMENTS, has_attachment)
        yield role, said or NO_TEXT * has_attachment


def _branch(parents: dict[str, Any], leaf: Any, reader: Reader) -> list[str]:
    """From the first message to `leaf`, or to the last one written. An edit or a retry leaves the others behind."""
    path: dict[str, None] = {}
    id = leaf if isinstance(leaf, str) and leaf in parents else next(reversed(parents), None)
    while isinstance(id, str) and id in parents and id not in path:
        path[id] = None
        id = parents[id]
    reader.count(counted("messages on abandoned branches"), len(parents) - len(path))
    return list(reversed(path))
