"""How a template lays out a reply after the messages before it, learnt from a short stand-in for the conversation.

A reply's sample is the rendering of the conversation up to that reply. Rendering each would take time in the square of
the length. So the stand-in has only the system message, the latest question, one step of each kind that followed it,
and the last two replies, and it is rendered once for all conversations that have those shapes.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from turnloom._core.counts import changed, skipped
from turnloom._core.roles import SYSTEM_ROLES
from turnloom.processing.chat.rendering import RefusedError, Renderer
from turnloom.processing.chat.shapes import FILLER, Filled, Shape, Shaper
from turnloom.processing.chat.traits import THINK_TAGS, TOOLS, TemplateTraits, any_of

REFUSED = skipped("the chat template refuses the conversation")
REWRITTEN = skipped("the chat template rewrites a turn")
NO_CALLS = skipped("the chat template leaves out a tool call")
NO_REASONING = changed("reasoning that the chat template leaves out")
NO_SYSTEM = changed("system message or tools that the chat template leaves out")
NO_ASIDE = changed("text beside a tool call that the chat template leaves out")

_THINK_TAG = re.compile(rf"\s*(?:{any_of(THINK_TAGS)})\s*")
_EMPTY = re.compile(rf"{any_of(THINK_TAGS)}|\s")

_Shapes = tuple[Shape, ...]


class Landmark(NamedTuple):
    """A piece of the template's own text, and which one it is, counting back from some place."""

    text: str
    number: int


class Layout(NamedTuple):
    """A reply, as its sample has it.

    Attributes:
        stop: Its stop token, from the end of the sample.
        header: The end of the generation prompt, from the reply's end. If `is_spellable`, then a user could have typed
            it, and it counts from the reply's first words. None where the reply follows other words at once.
        stops: How often it has its stop token.
        opening: The rest of that prompt, from a think tag on. A reply may lack it.
        words: Which of its words are shown, from the last to the first.
        earlier: The stop token of the reply before, from this one's start. None unless this sample extends that one's.
        problem: Why the sample cannot be labelled, if it cannot.
        fault: Why the conversation cannot be shown at all, if it cannot.
    """

    stop: Landmark = Landmark("", 0)
    header: Landmark | None = None
    is_spellable: bool = False
    stops: int = 1
    opening: str = ""
    words: tuple[int, ...] = ()
    earlier: Landmark | None = None
    notes: tuple[str, ...] = ()
    problem: str = ""
    fault: str = ""


class _Past(NamedTuple):
    """What is kept of a conversation up to its latest `reply`. `steps` are replies with their results.

    `first_call` is the first such step with a call, which DeepSeek's template writes unlike all later ones.
    """

    has_tools: bool
    system: _Shapes
    first_call: _Shapes = ()
    question: _Shapes = ()
    steps: tuple[_Shapes, ...] = ()
    reply: _Shapes = ()


class LayoutFinder:
    def __init__(self, renderer: Renderer, traits: TemplateTraits, shaper: Shaper, controls: set[str]) -> None:
        self._renderer, self._traits, self._shaper = renderer, traits, shaper
        self._control = re.compile(any_of(controls))
        self._next = functools.lru_cache(maxsize=1 << 14)(self._find_next)

    def layouts(self, shapes: _Shapes, has_tools: bool) -> dict[int, Layout]:
        """For each reply, by its place."""
        start = next((at for at, shape in enumerate(shapes) if shape.role not in SYSTEM_ROLES), 0)
        past, found = _Past(has_tools, shapes[:start]), {}
        for at, shape in enumerate(shapes):
            if shape.role == "assistant":
                found[at], past = self._next(past, shapes[start : at + 1])
                start = at + 1
        return found

    def _find_next(self, past: _Past, shapes: _Shapes) -> tuple[Layout, _Past]:
        """`shapes` are the messages since the last reply, and the new one."""
        earlier = [*past.question, *past.first_call, Shape("assistant", (None,))] if past.first_call else []
        before = [
            *past.system,
            *earlier,
            *past.question,
            *(shape for step in past.steps for shape in step),
            *past.reply,
        ]
        layout = self._layout(
            self._shaper.filled([*before, *shapes]), TOOLS * past.has_tools, len(before) * len(past.reply)
        )
        kinds = {_kind(own[0]): own for own in past.steps}
        for reply in past.reply:  # a template may show its reasoning until the next question, and not after it
            results = [shape for shape in shapes[:-1][:1] if shape.role != "user"]
            kinds.setdefault(_kind(reply), (reply._replace(calls=reply.calls[:1]), *results))
            if reply.calls and results and not past.first_call:
                past = past._replace(first_call=(Shape("assistant", ("",), None, reply.calls[:1]), *results))
        if questions := [shape for shape in shapes if shape.role == "user"]:
            return layout, past._replace(question=(questions[-1],), steps=(), reply=shapes[-1:])
        return layout, past._replace(steps=tuple(kinds[kind] for kind in sorted(kinds) if any(kind)), reply=shapes[-1:])

    def _layout(self, filled: list[Filled], tools: Sequence[Any], earlier: int) -> Layout:
        """The first `earlier` messages end in the reply before."""
        if self._traits.call_stops is None and any(own.calls for own in filled):
            return Layout(fault=NO_CALLS)
        try:
            text, stop, end = self._sample(filled, tools)
            before, prompt = self._prompt(filled, tools, text)
        except RefusedError:
            return Layout(problem=REFUSED)
        notes, fault = _left_out(filled, tools, text)
        start = self._traits.after_prompt(prompt, text, before)
        header = _THINK_TAG.split(text[before:start], maxsplit=1)[0]
        opening = prompt[len(header) :] if _THINK_TAG.match(prompt, len(header)) else ""
        controls = [token.start() for token in self._control.finditer(header)]
        place, header = (before + controls[-1], header[controls[-1] :]) if controls else (before, header)
        places = {at: text.rfind(word, start, end) for at, word in enumerate(filled[-1].words)}
        words = sorted((at for at in places if places[at] >= 0), key=places.__getitem__, reverse=True)
        is_hidden = any(word in text[:start] for word in filled[-1].words)  # in what we took for the prompt
        if fault or before < 0 or end <= start or is_hidden:
            return Layout(fault=fault, problem=REWRITTEN)
        ending = Landmark(stop, text.count(stop, end) + 1)
        if not header:
            return Layout(ending, notes=notes)
        return Layout(
            ending,
            Landmark(header, text.count(header, place, places[words[-1]] if words and not controls else end)),
            not controls,
            text.count(stop, start, end),
            opening,
            tuple(words),
            self._earlier_stop(filled[:earlier], tools, text[:start]) if earlier else None,
            notes,
        )

    def _sample(self, filled: list[Filled], tools: Sequence[Any]) -> tuple[str, str, int]:
        """The text, and the last reply's stop token and end. That is 0 if it has no stop token."""
        reply = filled[-1]
        stops = (reply.calls and self._traits.call_stops) or [self._traits.last_stop]
        text = self._renderer.text([own.message for own in filled], tools) + stops[0] * self._traits.lacks_stop
        found = list(re.compile(any_of(stops)).finditer(text, _last_words(text)))
        if not found:
            return text, "", 0
        # A call may end in several stop tokens, and a reply with no words follows the question's own.
        stop = found[-1 if reply.calls or not any(word in text for word in reply.words) else 0]
        return text, stop[0], stop.end()

    def _prompt(self, filled: list[Filled], tools: Sequence[Any], text: str) -> tuple[int, str]:
        """Where the words before the last reply end in the text, or -1, and the generation prompt after them."""
        if len(filled) == 1:  # no template gives a prompt for that
            return 0, FILLER.split(text)[0].rstrip()
        prompt = self._renderer.text([own.message for own in filled[:-1]], tools, prompt=True) + self._traits.header
        if not (words := list(FILLER.finditer(prompt))):
            return 0, prompt
        # A name or an id may stand in a call and again in its result.
        places = [word.end() for word in re.finditer(words[-1][0], text)]
        return (places[: prompt.count(words[-1][0])] or [-1])[-1], prompt[words[-1].end() :]

    def _earlier_stop(self, filled: list[Filled], tools: Sequence[Any], context: str) -> Landmark | None:
        try:
            text, stop, end = self._sample(filled, tools)
        except RefusedError:
            return None
        usual = text.find(self._traits.stop, _last_words(text), end)
        if usual >= 0 and filled[-1].content and not filled[-1].calls:  # Phi adds an EOS token to its last reply
            stop, end = self._traits.stop, usual + len(self._traits.stop)
        # Reasoning has fillers, so a think block that this leaves nothing of was empty.
        has_blocks = _THINK_TAG.search(text + context)
        whole, start = (_EMPTY.sub("", own) if has_blocks else own for own in (context, text[:end]))
        if not end or not whole.startswith(start):
            return None
        return Landmark(stop, context.count(stop) - text.count(stop, 0, end) + 1)


def _last_words(text: str) -> int:
    return max((word.end() for word in FILLER.finditer(text)), default=0)


def _kind(reply: Shape) -> tuple[bool, bool]:
    """Whether it has reasoning, and whether it has words beside a call, which some templates show as reasoning."""
    has_reasoning = None in (reply.reasoning or ()) or len(reply.content or ()) > 1
    return has_reasoning, bool(reply.calls) and None in (reply.content or ())


def _left_out(filled: list[Filled], tools: Sequence[Any], text: str) -> tuple[tuple[str, ...], str]:
    """The counts for what a sample can do without, and the reason to give it up if it lacks anything else."""
    notes, faults = [NO_SYSTEM] * any(tool["function"]["name"] not in text for tool in tools), []
    for own in filled:
        role, is_last = own.message["role"], own is filled[-1]
        # Words before a tag, such as </think>, are reasoning.
        thoughts, said = [*own.reasoning, *own.content[:-1]], own.content[-1:]
        if role == "assistant" and str(own.message.get("content")).rstrip().endswith(THINK_TAGS):
            thoughts, said = [*thoughts, *said], []
        notes += [NO_REASONING] * (is_last and any(word not in text for word in thoughts))
        faults += [NO_CALLS for name in own.calls if name not in text]
        if any(word not in text for word in said):
            if role in SYSTEM_ROLES or own.calls:
                notes += [NO_ASIDE] * is_last if own.calls else [NO_SYSTEM]
            else:
                faults.append(REWRITTEN if role in ("user", "assistant") else NO_CALLS)
    return tuple(notes), next(iter(faults), "")
