"""A chat's messages as turns: in order, linked and cleaned."""

import re
from collections import Counter
from collections.abc import Collection

from turnloom._core.counts import changed, counted, skipped, truncated
from turnloom.builders._shared.chats.assistants import bots_in, join_bursts
from turnloom.builders._shared.chats.cleaning import Cleaner
from turnloom.builders._shared.chats.config import ChatConfig
from turnloom.builders._shared.chats.cutting import Trees
from turnloom.builders._shared.chats.linking import by_time, given_parents, inferred_parents, without_copies
from turnloom.builders._shared.chats.message import ChatLog
from turnloom.builders._shared.chats.names import People
from turnloom.builders._shared.chats.redacting import redacted

_MESSAGE_LIMIT = 50_000  # characters. The row of each reply holds a message again.
BY_A_BOT, SHORT = "reply by a bot", "short reply"

_OVERHANG = 999
_PLACEHOLDER = re.compile(r"@user\b|\[(?:url|email|phone|card|ip|secret)\]")
_WORD = re.compile(r"[\u3040-\u9fff]|\w[^\s\u3040-\u9fff]*")


class ChatTurns:
    """Adds to `counts` what was lost or changed. `assistants` are the speakers whose replies are wanted, if not all.

    `hidden` are the kinds of private text to replace.

    Attributes:
        texts: One for each of `messages`. It is empty for a notice, and for the later messages of a burst.
        places: Those of the messages that can be in a conversation.
        gained: For the first message of a burst, how many more it holds.
    """

    def __init__(
        self, chat: ChatLog, config: ChatConfig, assistants: Collection[str], hidden: set[str], counts: Counter[str]
    ) -> None:
        self.names, self._config, self._assistants = People(chat), config, assistants
        self._bots = bots_in(chat) if config.drop_bots else set()
        counts[counted("messages read")] += len(chat.messages)
        self.messages = messages = without_copies(chat.messages if chat.in_order else by_time(chat.messages), counts)
        if forwarded := sum(message.is_forwarded for message in messages):
            counts[counted("forwarded messages")] += forwarded
        parents = given_parents(messages, counts)
        texts, addressed = self._cleaned(parents, hidden, counts)
        long = {at for at, text in enumerate(texts) if len(text) > _MESSAGE_LIMIT}
        if hidden:
            texts = [_redacted_head(text, hidden, config, counts) for text in texts]
        if chat.infer_links:
            parents = inferred_parents(messages, addressed)
        heads = join_bursts(messages, texts, parents, assistants, config.pause_seconds) if assistants else {}
        self.gained = Counter(heads.values())
        if heads:
            counts[changed("messages joined to the one before")] += len(heads)
        self.texts = [text[:_MESSAGE_LIMIT] for text in texts]
        if too_long := len(long.union(at for at, text in enumerate(texts) if len(text) > _MESSAGE_LIMIT)):
            counts[truncated(f"messages over {_MESSAGE_LIMIT:,} characters")] += too_long
        self.trees = Trees(parents, [bool(text) for text in texts])
        links = sum(parent >= 0 for parent in self.trees.parents)
        counts[counted("given links")] += 0 if chat.infer_links else links
        counts[counted("inferred links")] += links if chat.infer_links else 0
        if unused := sum(parent >= 0 for parent in parents) - links:
            counts[changed("links from messages with no text dropped")] += unused
        self.places = []
        for at, message in enumerate(messages):
            if texts[at] or self.trees.holds(at):
                self.places.append(at)
            elif at not in heads:
                counts[skipped("system message") if message.is_notice else skipped("no text")] += 1

    def objection(self, at: int) -> str | None:
        """Why this turn may not be a response."""
        message, least = self.messages[at], self._config.min_reply_words
        if message.is_forwarded:
            return "forwarded, at a window's end"
        if self._config.assistant and message.speaker not in self._assistants:
            return "not by --assistant, nor before a reply"
        if message.speaker in self._bots:
            return BY_A_BOT
        return SHORT if least and _words(self.texts[at]) < least else None

    def _cleaned(
        self, parents: list[int], hidden: set[str], counts: Counter[str]
    ) -> tuple[list[str], list[tuple[str, ...]]]:
        """Each message's text, and the speakers whom it names."""
        messages, cleaner = self.messages, Cleaner(self.names, hidden, counts)
        cleaned = [
            ("", ()) if message.is_notice else cleaner.clean(message.text, messages[at].speaker if at >= 0 else None)
            for message, at in zip(messages, parents, strict=True)
        ]
        return [text for text, _ in cleaned], [people for _, people in cleaned]


def _redacted_head(text: str, hidden: set[str], config: ChatConfig, counts: Counter[str]) -> str:
    """A long text is read a little past the limit. That end is then dropped, with any number that the cut halved."""
    head = redacted(text[: _MESSAGE_LIMIT + _OVERHANG], hidden, config.phone_regions, counts)
    return head[:-_OVERHANG] if len(text) > _MESSAGE_LIMIT + _OVERHANG else head


def _words(text: str) -> int:
    """Placeholders are none. In Chinese and Japanese, each character counts."""
    return len(_WORD.findall(_PLACEHOLDER.sub(" ", text)))
