"""Where each reply stands in a rendered conversation, for any template and with no `{% generation %}` marks.

The conversation is rendered once more with a mark at the end of each message's text. A reply starts where the
generation prompt after the mark before it ends, and it ends with its stop token.
"""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from turnloom._core.counts import changed, skipped
from turnloom._core.roles import REASONING_KEYS, Message, function_of
from turnloom.processing.chat.rendering import Renderer
from turnloom.processing.chat.traits import TemplateTraits, any_of

REWRITTEN = skipped("the chat template rewrites a turn")
NO_CALLS = skipped("the chat template leaves out a tool call")
NO_REASONING = changed("reasoning that the chat template leaves out")
NO_SYSTEM = changed("system message or tools that the chat template leaves out")
NO_ASIDE = changed("text beside a tool call that the chat template leaves out")

# Noncharacters, which are meant for a program's own use. A break goes inside a token's spelling in a user's text.
_BREAK = "\ufdd2"
_MARKS = re.compile("\ufdd0(\\d+)\ufdd1|\ufdd2")
_THINK_TAGS = ("<think>", "</think>")


class LeftOutError(Exception):
    """This conversation gives no row. The argument is the name of its count."""


class Draft(NamedTuple):
    """`spans` are the characters that carry the loss. At `breaks`, a special token's spelling is only text."""

    text: str
    spans: Sequence[tuple[int, int]]
    breaks: Sequence[int] = ()
    notes: Sequence[str] = ()


class ReplyFinder:
    def __init__(self, renderer: Renderer, traits: TemplateTraits, specials: Sequence[str]) -> None:
        self._renderer, self._traits = renderer, traits
        handled = {tag for tag in _THINK_TAGS if tag.strip("</>") in renderer.source}
        stops = {traits.stop, traits.last_stop, *(traits.call_stops or ())}
        self.control = re.compile(any_of({*specials, *stops} - handled))

    def draft(self, messages: Sequence[Message], tools: Sequence[Any], leads: Mapping[int, int]) -> Draft:
        """`leads` names the replies to label, each with the number of its first characters that are only context."""
        text = self._renderer.text(messages, tools)
        marked = [_marked(_mapped(message, self._broken), at) for at, message in enumerate(messages)]
        marked_tools = _mapped(tools, self._broken)
        plain, ends, breaks = _unmarked(self._renderer.text(marked, marked_tools))
        if plain != text:
            raise LeftOutError(REWRITTEN)
        notes = _what_is_left_out(messages, tools, text, ends)
        if self._traits.lacks_stop and messages[-1]["role"] == "assistant":
            text += self._stops(messages[-1], is_last=True)[0]
        spans = []
        for at, lead in leads.items():
            before = ends.get(at - 1) if at and messages[at - 1]["role"] != "system" else None
            if lead or before is None:
                start = _start_of_text(messages[at], lead, text, ends.get(at))
            else:
                prompt = self._renderer.text(marked[:at], marked_tools, prompt=True)
                prompt = _unmarked(prompt.rpartition(_mark(at - 1))[2])[0] + self._traits.header
                start = self._after_prompt(prompt, text, before)
            spans.append((start, self._end(messages, at, text, start, ends, breaks)))
        return Draft(text, spans, breaks, notes)

    def _broken(self, text: str) -> str:
        return self.control.sub(lambda token: token[0][0] + _BREAK + token[0][1:], text)

    def _after_prompt(self, prompt: str, text: str, start: int) -> int:
        """Where a prompt opens reasoning that this reply lacks, the reply starts at the first piece that differs."""
        if text.startswith(prompt, start):
            return start + len(prompt)
        for piece in self._traits.pieces(prompt):
            if not text.startswith(piece, start) or text.startswith("".join(_THINK_TAGS), start):
                break
            start += len(piece)
        return start

    def _stops(self, message: Message, is_last: bool) -> Sequence[str]:
        traits = self._traits
        if not message.get("tool_calls"):
            return [traits.last_stop if is_last else traits.stop]
        if traits.call_stops is None:
            raise LeftOutError(NO_CALLS)
        return traits.call_stops

    def _end(
        self, messages: Sequence[Message], at: int, text: str, start: int, ends: dict[int, int], breaks: list[int]
    ) -> int:
        message = messages[at]
        limit = min((end for later, end in ends.items() if later > at and end > start), default=len(text))
        calls = [function_of(call)["name"] for call in message.get("tool_calls", ())]
        if not start <= ends.get(at, start) <= limit:
            raise LeftOutError(REWRITTEN)
        stops = re.compile(any_of(self._stops(message, is_last=at == len(messages) - 1)))
        found = [stop for stop in stops.finditer(text, ends.get(at, start), limit) if stop.start() + 1 not in breaks]
        if not found:
            raise LeftOutError(REWRITTEN)
        # Calls may each have a turn of their own.
        end = found[-1 if calls else 0].end()
        if any(text.count(name, start, end) < calls.count(name) for name in calls):
            raise LeftOutError(NO_CALLS)
        return end


def _mark(at: int) -> str:
    return f"\ufdd0{at}\ufdd1"


def _marked(message: Message, at: int) -> Message:
    """The mark goes before any white space at the end, which many templates trim."""
    content = message.get("content", "")
    said = content.rstrip()
    is_silent = not said and message["role"] in ("assistant", "system")  # which a template may test for
    return message if is_silent else message | {"content": said + _mark(at) + content[len(said) :]}


def _unmarked(marked: str) -> tuple[str, dict[int, int], list[int]]:
    """The text, where each message's text ends in it, and the breaks."""
    ends, breaks, removed = {}, [], 0
    for mark in _MARKS.finditer(marked):
        if mark[1]:
            ends[int(mark[1])] = mark.start() - removed
        else:
            breaks.append(mark.start() - removed)
        removed += len(mark[0])
    return _MARKS.sub("", marked), ends, breaks


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _start_of_text(message: Message, lead: int, text: str, end: int | None) -> int:
    said = message.get("content", "")[lead:].strip()
    if end is None or message.get("tool_calls") or not text.endswith(said, 0, end):
        raise LeftOutError(REWRITTEN)
    return end - len(said)


def _what_is_left_out(messages: Sequence[Message], tools: Sequence[Any], text: str, ends: dict[int, int]) -> list[str]:
    """The counts for what a row can do without. For anything else, `LeftOutError`."""
    notes = [NO_SYSTEM] * any(str(function_of(tool).get("name", "")) not in text for tool in tools)
    turns = [ends[at] for at, message in enumerate(messages) if at in ends and message["role"] in ("user", "assistant")]
    if any(a > b for a, b in itertools.pairwise(turns)):
        raise LeftOutError(REWRITTEN)
    place = 0
    for at, message in enumerate(messages):
        role, content, calls = message["role"], message.get("content", ""), message.get("tool_calls", ())
        if any(text.find(function_of(call)["name"], place, ends.get(at + 1, len(text))) < 0 for call in calls):
            raise LeftOutError(NO_CALLS)
        if at not in ends and content.strip():
            if role == "system" or calls:
                notes.append(NO_SYSTEM if role == "system" else NO_ASIDE)
            else:
                raise LeftOutError(NO_CALLS if role == "tool" else REWRITTEN)
        thoughts = [str(message.get(key, "")) for key in REASONING_KEYS]
        thoughts += [content.partition("</think>")[0].rpartition("<think>")[2]] if "</think>" in content else []
        if role == "assistant" and any(text.find(thought.strip(), place) < 0 for thought in thoughts):
            notes.append(NO_REASONING)
        place = ends.get(at, place) if role != "system" else place
    return notes
