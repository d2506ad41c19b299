"""A conversation through the tokenizer's own chat template, and which characters of it carry the loss."""

import datetime
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from turnloom._core.roles import Message, function_of, is_only_text, parsed
from turnloom.processing.chat.rendering import Renderer, only_prints_content
from turnloom.processing.chat.replies import NO_CALLS, Draft, LeftOutError, ReplyFinder
from turnloom.processing.chat.traits import TemplateTraits
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

_SLOT = re.compile("\ue000\\d+\ue001")
_LONGEST_LAYOUT = 200  # messages


class _Layout(NamedTuple):
    """What a template writes around the texts of plain messages with given roles."""

    pieces: list[str]  # before each text, and after the last
    added: str  # the stop token, where the template lacks one
    margins: dict[int, tuple[int, int]]  # how far each reply's loss reaches before and after its text


class ChatTemplate:
    def __init__(self, tokenizer: Tokenizer, options: Mapping[str, Any], today: datetime.datetime) -> None:
        self._renderer = Renderer(tokenizer, options, today)
        specials = [tokenizer.backend.id_to_token(int(id)) for id in tokenizer._specials.structural]
        added = [token.content for token in tokenizer.backend.get_added_tokens_decoder().values()]
        self.traits = TemplateTraits(self._renderer, [*specials, *added])
        self._finder = ReplyFinder(self._renderer, self.traits, specials)
        self._is_blind = only_prints_content(self._renderer.source)
        self._layout = functools.lru_cache(maxsize=1024)(self._find_layout)
        self.unused_options = [name for name in options if name not in self._renderer.source]

    def draft(self, messages: Sequence[Message], tools: Sequence[Any], leads: Mapping[int, int]) -> Draft:
        """`leads` names the replies to label, each with the number of its first characters that are only context."""
        found = None if tools else self._from_layout(messages, leads)
        return found or self._finder.draft([self._with_its_arguments(message) for message in messages], tools, leads)

    @functools.cached_property
    def knows_reasoning(self) -> bool:
        return bool(re.search("think|reasoning", self._renderer.source))

    def _from_layout(self, messages: Sequence[Message], leads: Mapping[int, int]) -> Draft | None:
        """Most conversations differ only in their texts, so replies are found once for each sequence of roles."""
        texts = [message.get("content", "") for message in messages]
        is_plain = all(map(is_only_text, messages)) and len(messages) <= _LONGEST_LAYOUT and all(texts)
        # A reply that starts with a tag or a space may go on with what the generation prompt opens.
        if (
            not is_plain
            or any(texts[at][0] in "<[ \n" for at in leads)
            or self._finder.control.search("\0".join(texts))
        ):
            return None
        layout = self._layout(tuple([message["role"] for message in messages]), tuple(leads))
        if layout is None:
            return None
        parts = [""] * (2 * len(texts) + 1)
        parts[::2], parts[1::2] = layout.pieces, texts
        text = "".join(parts)
        if not self._is_blind and text != self._renderer.text(messages):
            return None
        spans = []
        for at, lead in leads.items():
            start, (before, after) = sum(map(len, parts[: 2 * at + 1])), layout.margins[at]
            spans.append((start + lead if lead else start - before, start + len(texts[at]) + after))
        return Draft(text + layout.added, spans)

    def _find_layout(self, roles: tuple[str, ...], replies: tuple[int, ...]) -> _Layout | None:
        messages = [{"role": role, "content": f"\ue000{at}\ue001"} for at, role in enumerate(roles)]
        text = self._renderer.text(messages)
        slots = list(_SLOT.finditer(text))
        if [slot[0] for slot in slots] != [message["content"] for message in messages]:
            return None
        draft = self._finder.draft(messages, (), dict.fromkeys(replies, 0))
        spans = zip(replies, draft.spans, strict=True)
        margins = {at: (slots[at].start() - start, end - slots[at].end()) for at, (start, end) in spans}
        return _Layout(_SLOT.split(text), draft.text[len(text) :], margins)

    def _with_its_arguments(self, message: Message) -> Message:
        """Templates take a call's arguments as an object, as JSON, or as either. The other form comes out garbled."""
        if not message.get("tool_calls"):
            return message
        if self.traits.call_stops is None:
            raise LeftOutError(NO_CALLS)
        calls = []
        for call in message["tool_calls"]:
            function = function_of(call)
            arguments = function.get("arguments", {})
            if isinstance(arguments, str) and not self.traits.takes_json:
                arguments = parsed(arguments or "{}")
            elif not isinstance(arguments, str) and not self.traits.takes_objects:
                arguments = json.dumps(arguments, ensure_ascii=False)
            changed = function | {"arguments": arguments}
            calls.append(changed if function is call else call | {"function": changed})
        return message | {"tool_calls": calls}
