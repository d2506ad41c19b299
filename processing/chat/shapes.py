"""A message as a template gets it, and its shape: all that a template can tell of it without reading its words.

Two messages of one shape are laid out alike, so a layout is found once, on a stand-in that has numbers for words.
"""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from turnloom._core.roles import REASONING_KEYS, Message, function_of, json_text, parsed
from turnloom.processing.chat.traits import THINK_TAGS, TemplateTraits, any_of

# A text's parts: tags and white space as they are, and None for each stretch of words.
Outline: TypeAlias = tuple[str | None, ...]

BREAK = "\ufdd2"  # a noncharacter, which goes inside a special token's spelling in a user's text
FILLER = re.compile(r"8642\d{5}")  # digits, which no filter changes
_TAG = re.compile(r"<[^<>\s'\"{}]+>|\[/?[A-Z_]{3,}\]")
_WORDS: Outline = (None,)
_READ_HERE = frozenset(["role", "content", "tool_calls", "weight", *REASONING_KEYS])


class Shape(NamedTuple):
    """`calls` says of each whether it has an id and whether it is wrapped. `others` are further keys, with JSON."""

    role: str
    content: Outline | None
    reasoning: Outline | None = None
    calls: tuple[tuple[bool, bool], ...] = ()
    others: tuple[tuple[str, str | None], ...] = ()


class Shaped(NamedTuple):
    """`words` are those of a reply, in the order of `Filled.words`. `is_broken` says that it has a `BREAK`."""

    message: Message
    shape: Shape
    words: Sequence[str]
    is_broken: bool


class Filled(NamedTuple):
    """A stand-in for a message, and the fillers that stand for its words."""

    message: Message
    content: list[str]
    reasoning: list[str]
    calls: list[str]

    @property
    def words(self) -> list[str]:
        return [*self.content, *self.reasoning, *self.calls]


class Shaper:
    """`controls` are the tokens that only the template may write."""

    def __init__(self, source: str, traits: TemplateTraits, controls: set[str]) -> None:
        self._source, self._traits = source, traits
        tags = {*_TAG.findall(source), *THINK_TAGS} - controls
        self._control, self._tag = re.compile(any_of(controls)), re.compile(f"({any_of(tags)})")
        self._either, self._initials = re.compile(any_of(controls | tags)), {own[0] for own in controls | tags}
        self._plain = {role: Shape(role, _WORDS) for role in ("system", "user", "assistant", "tool")}

    def shaped(self, given: Message) -> Shaped:
        content, shape = given.get("content"), self._plain.get(given["role"])
        has_marks = self._has_marks(content) if content else False
        if shape and len(given) == 2 and content and not has_marks and (words := content.strip()):
            return Shaped(given, shape, (words,), False)
        message = self._adapted(given)
        if has_marks := has_marks or self._has_marks(_other_texts(message)):
            whole, message = message, self.broken(message)
        reasoning, calls = message.get("reasoning_content"), message.get("tool_calls", ())
        said: list[str] = []
        shape = Shape(
            message["role"],
            None if content is None else self._outline(message["content"], has_marks, said),
            None if reasoning is None else self._outline(str(reasoning), has_marks, said),
            tuple([("id" in call, "function" in call) for call in calls]),
            () if _READ_HERE.issuperset(message) else self._others(message),
        )
        said += [function_of(call)["name"] for call in calls]
        return Shaped(message, shape, said, has_marks and message != whole)

    def has_controls(self, value: Any) -> bool:
        return self._has_marks(text := json_text(value)) and bool(self._control.search(text))

    def broken(self, value: Any) -> Any:
        """A copy in which no text spells a control token."""
        if isinstance(value, dict):
            return {self.broken(key): self.broken(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.broken, value))
        return self._control.sub(lambda own: own[0][0] + BREAK + own[0][1:], value) if isinstance(value, str) else value

    def filled(self, shapes: Sequence[Shape]) -> list[Filled]:
        """A conversation of these shapes, in which each result answers a call of the reply before it."""
        fillers, found, open_calls = (f"8642{number:05}" for number in itertools.count()), [], list[Message]()
        for shape in shapes:
            own = Filled({"role": shape.role}, [], [], [])
            if shape.content is not None:
                own.message["content"] = _spelled(shape.content, fillers, own.content)
            if shape.reasoning is not None:
                own.message["reasoning_content"] = _spelled(shape.reasoning, fillers, own.reasoning)
            for key, value in shape.others:
                own.message[key] = next(fillers) if value is None else json.loads(value)
            if shape.calls:
                open_calls = [_call(has_id, is_wrapped, fillers) for has_id, is_wrapped in shape.calls]
                own.message["tool_calls"] = list(open_calls)
                own.calls.extend(function_of(call)["name"] for call in open_calls)
            elif open_calls and "tool_call_id" in own.message:
                own.message["tool_call_id"] = open_calls.pop(0).get("id", next(fillers))
            found.append(own._replace(message=self._adapted(own.message)))
        return found

    def _has_marks(self, text: str) -> bool:
        """Whether it spells a control token or a tag. Most texts lack even their first characters."""
        for initial in self._initials:
            if initial in text:
                return bool(self._either.search(text))
        return False

    def _adapted(self, given: Message) -> Message:
        """With reasoning under the keys that `apply_chat_template` fills, and calls as the template takes them."""
        message = dict(given)
        for key in REASONING_KEYS:
            if key in message:
                message["reasoning_content"] = message[key]
                message.setdefault("thinking", given[key])
                break
        if message.get("tool_calls"):
            message["tool_calls"] = list(map(self._with_its_arguments, message["tool_calls"]))
        return message

    def _with_its_arguments(self, call: Message) -> Message:
        """Templates take a call's arguments as an object, as JSON, or as either. The other form comes out garbled."""
        function = function_of(call)
        arguments = function.get("arguments")
        arguments = {} if arguments in (None, "", "null") else arguments
        if self._traits.prints_json and type(arguments) is dict and arguments:
            arguments = json_text(arguments)  # once, and not in each row that repeats the call
        elif isinstance(arguments, str) and not self._traits.takes_json:
            arguments = parsed(arguments)
        elif not isinstance(arguments, str) and not self._traits.takes_objects:
            arguments = json_text(arguments)
        changed = function | {"arguments": arguments}
        return changed if function is call else call | {"function": changed}

    def _outline(self, text: str, may_have_tags: bool, words: list[str]) -> Outline:
        """The stretches of words are added to `words`."""
        outline: list[str | None] = []
        for at, part in enumerate(self._tag.split(text) if may_have_tags else [text]):
            if not at % 2 and (said := part.strip()):
                words.append(said)
                outline.append(None)
            else:
                outline.append(part if at % 2 else part[:1])
        return tuple(outline)

    def _others(self, message: Message) -> tuple[tuple[str, str | None], ...]:
        """The keys that the template names. A text counts only if the template names it too, as with a channel."""
        return tuple(
            (key, None if isinstance(value, str) and not self._is_named(value) else json_text(value))
            for key, value in message.items()
            if key not in _READ_HERE and key in self._source
        )

    def _is_named(self, text: str) -> bool:
        return f'"{text}"' in self._source or f"'{text}'" in self._source


def _other_texts(message: Message) -> str:
    """All that it holds beside its role and content."""
    texts = ""
    for key, value in message.items():
        if key == "tool_calls":
            for call in value:
                function = function_of(call)
                texts += f"{call.get('id')}\n{function['name']}\n{function['arguments']}\n"
        elif key != "content" and key != "role":
            texts += f"{value}\n"
    return texts


def _spelled(outline: Outline, fillers: Iterator[str], used: list[str]) -> str:
    parts = [next(fillers) if part is None else part for part in outline]
    used += [text for text, part in zip(parts, outline, strict=True) if part is None]
    return "".join(parts)


def _call(has_id: bool, is_wrapped: bool, fillers: Iterator[str]) -> Message:
    function = {"name": next(fillers), "arguments": {"place": next(fillers)}}
    call = {"type": "function", "function": function} if is_wrapped else function
    return {"id": next(fillers), **call} if has_id else call
