"""What a chat template accepts and how it ends a reply, learnt by rendering small conversations."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from turnloom._core.roles import Message, json_text
from turnloom.errors import TokenizerError
from turnloom.processing.chat.rendering import RefusedError, Renderer

_ASKED, _SAID, _AGAIN, _RESULT = "Question4", "Answer5", "Question6", "Result7"
_USER, _REPLY = {"role": "user", "content": _ASKED}, {"role": "assistant", "content": _SAID}
_ARGUMENTS = '{"place": "Oslo8"}'
_AWKWARD = {"place": "Øst <8> & \"'\n", "at": [1.5, None, {"open": True}]}
_SCHEMA = {"type": "object", "properties": {"place": {"type": "string", "description": "Where."}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Tell it.", "parameters": _SCHEMA}}]
THINK_TAGS = ("<think>", "</think>")


def any_of(words: Iterable[str]) -> str:
    """A pattern that takes the longest."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"


class TemplateTraits:
    """`added` are the tokenizer's added tokens, of which each stop token is one.

    Attributes:
        last_stop, stop: The token that ends the last reply, and one that is followed by a question.
        call_stops: Those that end a message with tool calls. None if the template has no tool calls.
        prompts_greeting: It renders a reply that comes before any question as the last turn, and not only in history.
        prints_json: It writes a call's arguments the same, whether they come as an object or as JSON.
        header: What stands for the generation prompt, in a template that has none.
        lacks_stop: The template ends no reply. The model stops by starting the next turn, so its first token is added.
    """

    def __init__(self, renderer: Renderer, added: Sequence[str]) -> None:
        self._renderer, self._added = renderer, set(added)
        # Added tokens, tags, words and single characters.
        self._piece = re.compile(rf"{any_of(added)}|<[^<>\s]*>|\w+|.", re.DOTALL)
        self._learn_stops()
        system, greeting = {"role": "system", "content": "Rules3"}, {"role": "assistant", "content": "Greeting3"}
        with_system = self._text([system, _USER, _REPLY])
        self.refuses_system, self.shows_system = not with_system, "Rules3" in with_system
        self.takes_assistant_first = "Greeting3" in self._text([greeting, _USER, _REPLY])
        self.knows_developer = bool(re.search("[\"']developer[\"']", renderer.source))
        self.prompts_greeting = all(
            "Greeting3" in self._text([*own, greeting]) for own in ([], [system] * self.shows_system)
        )
        self.takes_objects = "Oslo8" in self._text(_calling({"place": "Oslo8"})[:2], TOOLS)
        self.takes_json = _ARGUMENTS in self._text(_calling(_ARGUMENTS)[:2], TOOLS)
        as_object, as_json = (self._text(_calling(own), TOOLS) for own in (_AWKWARD, json_text(_AWKWARD)))
        self.prints_json = bool(as_object) and as_object == as_json
        self.call_stops = self._call_stops() if self.takes_objects or self.takes_json else None

    def after_prompt(self, prompt: str, text: str, start: int) -> int:
        """Where a prompt opens reasoning that this reply lacks, the reply starts at the first piece that differs."""
        if text.startswith(prompt, start):
            return start + len(prompt)
        for piece in self._piece.findall(prompt):
            if not text.startswith(piece, start) or text.startswith("".join(THINK_TAGS), start):
                break
            start += len(piece)
        return start

    def _text(self, messages: Sequence[Message], tools: Sequence[Any] = ()) -> str:
        try:
            return self._renderer.text(list(messages), tools)
        except RefusedError:
            return ""

    def _tokens(self, text: str) -> list[str]:
        return [piece for piece in self._piece.findall(text) if not piece.isspace()]

    def _learn_stops(self) -> None:
        render = self._renderer.text
        last, longer = render([_USER, _REPLY]), render([_USER, _REPLY, _USER | {"content": _AGAIN}, _REPLY])
        if _ASKED not in last or _SAID not in last or _AGAIN not in longer:
            raise self._refusal("does not print a message's text, as the templates of vision models do not")
        ending = self._tokens(last.rpartition(_SAID)[2])
        between = self._tokens(longer.partition(_SAID)[2].partition(_AGAIN)[0])
        # Some write the generation prompt whether it is asked for or not.
        prompt = render([_USER], prompt=True)
        self._always_prompts = prompt == render([_USER]) and self._tokens(prompt)[1 - len(ending) :] == ending[1:]
        has_none = "add_generation_prompt" not in self._renderer.source and last.startswith(prompt)
        self.header = last[len(prompt) :].rpartition(_SAID)[0].rstrip() if has_none else ""
        ending = ending[:1] if self._always_prompts else ending
        self.lacks_stop = not ending
        shared = [a for at, a in enumerate(ending) if between[: at + 1] == ending[: at + 1]]
        self.stop = (shared or between[:1] or [""])[-1]
        self.last_stop = ending[-1] if ending else self.stop
        if not {self.stop, self.last_stop} <= self._added:
            found = next(stop for stop in (self.last_stop, self.stop) if stop not in self._added)
            problem = f"ends a reply with {found!r}, which is no token of this tokenizer" if found else "ends no reply"
            raise self._refusal(f"{problem}, so the model would never learn to stop")

    def _call_stops(self) -> tuple[str, ...] | None:
        messages = _calling({"place": "Oslo8"} if self.takes_objects else _ARGUMENTS)
        last, whole = self._text(messages[:2], TOOLS), self._text(messages, TOOLS)
        ending = self._tokens(last.rpartition("Oslo8")[2])
        between = self._tokens(whole.rpartition("Oslo8")[2].partition(_RESULT)[0])
        if self.lacks_stop:
            found = between[len(ending) : len(ending) + 1]
        else:
            found = [token for token in ending if token in self._added][: 1 if self._always_prompts else None][-1:]
        return (*found, self.stop, self.last_stop) if found and found[0] in self._added else None

    def _refusal(self, problem: str) -> TokenizerError:
        return TokenizerError(
            f"The chat template of {self._renderer.name} {problem}. Use another tokenizer, or pass --chat-template."
        )


def _calling(arguments: Any) -> list[Message]:
    call = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    result = {"role": "tool", "name": "weather", "tool_call_id": call["id"], "content": _RESULT}
    return [_USER, {"role": "assistant", "content": "", "tool_calls": [call]}, result, _REPLY]
