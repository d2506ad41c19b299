"""A conversation through a chat template, and the characters that carry the loss. It is rendered only once.

The replies are found from the end backwards, by the template's own tokens, as far as their samples extend one another.
"""

import bisect
import datetime
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from turnloom._core.roles import Message
from turnloom.processing.chat.layouts import REWRITTEN, Landmark, Layout, LayoutFinder
from turnloom.processing.chat.rendering import Renderer, template_source
from turnloom.processing.chat.shapes import BREAK, Shaped, Shaper
from turnloom.processing.chat.traits import THINK_TAGS, TemplateTraits
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

Span: TypeAlias = tuple[int, int]

_BREAKS = re.compile(rf"{BREAK}|\\ufdd2")  # as JSON and Python may spell it


class LeftOutError(Exception):
    """The template cannot show this conversation. The argument is the name of its count."""


class Draft(NamedTuple):
    """`spans` carry the loss, but for `masks`. At `breaks`, a special token's spelling is only text."""

    text: str
    spans: Sequence[Span] = ()
    masks: Sequence[Span] = ()
    breaks: Sequence[int] = ()


class Drafted(NamedTuple):
    """`chains` are runs of replies that can share a row. The draft labels the last."""

    draft: Draft
    chains: list[list[int]]
    notes: set[str]


class ChatTemplate:
    def __init__(self, tokenizer: Tokenizer, source: str, options: Mapping[str, Any], today: datetime.datetime) -> None:
        self._renderer = renderer = Renderer(tokenizer, source, options, today)
        specials = [tokenizer.backend.id_to_token(int(id)) for id in tokenizer._specials.structural]
        added = [token.content for token in tokenizer.backend.get_added_tokens_decoder().values()]
        self.traits = traits = TemplateTraits(renderer, [*specials, *added])
        handled = {tag for tag in THINK_TAGS if tag.strip("</>") in source}
        controls = {*specials, traits.stop, traits.last_stop, *(traits.call_stops or ())} - handled
        self._shaper = Shaper(source, traits, controls)
        self._finder = LayoutFinder(renderer, traits, self._shaper, controls)
        self.shaped = self._shaper.shaped

    def prompt(self, messages: Sequence[Message], tools: Sequence[Any]) -> Draft:
        """Up to the end of the generation prompt."""
        shaped = [self.shaped(message).message for message in messages]
        text = self._renderer.text(shaped, self._shaper.broken(tools), prompt=True)
        return _unbroken(Draft(text + self.traits.header))

    def draft(self, shaped: list[Shaped], tools: Sequence[Any], replies: Mapping[int, Sequence[Span]]) -> Drafted:
        """`replies` names those to label, of which the last ends the conversation, each with its masked characters.

        A mask that starts at -1 takes in all that comes before the text, such as reasoning.
        """
        if is_broken := bool(tools) and self._shaper.has_controls(tools):
            tools = self._shaper.broken(tools)
        messages, shapes, _, are_broken = zip(*shaped, strict=True)
        text, layouts = self._renderer.text(list(messages), tools), self._finder.layouts(shapes, bool(tools))
        for at, layout in layouts.items():
            if layout.fault or (layout.problem and at in replies):
                raise LeftOutError(layout.fault or layout.problem)
        text += layouts[len(shaped) - 1].stop.text * self.traits.lacks_stop
        found = self._spans(shaped, layouts, text, min(replies))
        if not found:  # the last reply is its own sample, which starts where it parts from its prompt
            prompt = self._renderer.text(list(messages[:-1]), tools, prompt=True)
            start = bisect.bisect(range(len(prompt)), False, key=lambda at: not text.startswith(prompt[: at + 1]))
            end = _after(text, layouts[len(shaped) - 1].stop, len(text))
            if start >= end or any(own.words[-1] in prompt[start:] for own in shaped[-2:-1] if own.words):
                raise LeftOutError(REWRITTEN)
            found = {len(shaped) - 1: (start, end)}
        labelled = [at for at in replies if at in found]
        draft = Draft(text, [found[at] for at in labelled])
        if is_broken or True in are_broken:
            draft = _unbroken(draft)
        if any(replies.values()):
            pairs = zip(labelled, draft.spans, strict=True)
            masks = [mask for at, span in pairs for mask in _placed(replies[at], shaped[at], draft.text, span)]
            draft = draft._replace(masks=masks)
        notes = {note for at in labelled for note in layouts[at].notes}
        if len(labelled) == len(replies):
            return Drafted(draft, [labelled], notes)
        chains: list[list[int]] = [[]]
        for at, layout in layouts.items():
            chains += [[]] * (layout.earlier is None)
            chains[-1] += [at] * (at in replies and at not in found)
        return Drafted(draft, [*filter(None, chains), labelled], notes)

    def _spans(self, shaped: list[Shaped], layouts: dict[int, Layout], text: str, first: int) -> dict[int, Span]:
        """From the last reply back to `first`, or to one that this text does not show as its own sample does."""
        found: dict[int, Span] = {}
        stop, place = layouts[len(shaped) - 1].stop, len(text)
        for at in reversed(layouts):
            layout, words = layouts[at], shaped[at].words
            if layout.header is None:
                break
            place = end = _after(text, stop, place)
            is_whole = True
            for word in layout.words:
                if (own := text.rfind(words[word], 0, place)) < 0:
                    is_whole = False
                else:
                    place = own
            start = _after(text, layout.header, place if layout.is_spellable else end)
            # The last reply is its own sample, whatever the template has made of its words.
            if (
                not start
                or text.count(stop.text, start, end) != layout.stops
                or (found and not (is_whole and start <= place))
            ):
                break
            found[at] = (self.traits.after_prompt(layout.opening, text, start) if layout.opening else start, end)
            if at <= first or layout.earlier is None:
                break
            stop, place = layout.earlier, start
        return found


class Templates:
    """A tokenizer may have another template for tools, and a conversation its own variables."""

    def __init__(self, tokenizer: Tokenizer, options: Mapping[str, Any], today: datetime.datetime) -> None:
        self._sources = [template_source(tokenizer, has_tools) for has_tools in (False, True)]
        self.unused_options = [name for name in options if not any(name in source for source in self._sources)]

        @functools.lru_cache(maxsize=64)
        def made(source: str, own: str) -> ChatTemplate:
            return ChatTemplate(tokenizer, source, {**options, **json.loads(own or "{}")}, today)

        self._made = made

    def of(self, has_tools: bool, options: str = "") -> ChatTemplate:
        """`options` are JSON, and overrule the recipe's."""
        return self._made(self._sources[has_tools], options)


def _after(text: str, landmark: Landmark, place: int) -> int:
    """Where it ends, counting back from a place. 0 if the text has too few of them."""
    for _ in range(landmark.number):
        if (place := text.rfind(landmark.text, 0, place)) < 0:
            return 0
    return place + len(landmark.text)


def _unbroken(draft: Draft) -> Draft:
    ends, breaks, removed = [], [], [0]
    for found in _BREAKS.finditer(draft.text):
        ends.append(found.end())
        breaks.append(found.start() - removed[-1])
        removed.append(removed[-1] + len(found[0]))

    def moved(place: int) -> int:
        return place - removed[bisect.bisect_right(ends, place)]

    return Draft(_BREAKS.sub("", draft.text), [(moved(start), moved(end)) for start, end in draft.spans], (), breaks)


def _placed(masks: Sequence[Span], reply: Shaped, text: str, span: Span) -> list[Span]:
    """From places in a reply's text to places in the draft's."""
    content, (start, end) = reply.message.get("content", "").replace(BREAK, ""), span
    whole, placed = text.rfind(content.strip(), start, end) if masks else -1, list[Span]()
    shift = whole - (len(content) - len(content.lstrip()))
    for first, last in masks:
        if whole >= 0:
            found = (max(first + shift, whole), min(last + shift, whole + len(content.strip())))
        else:  # the template has changed the text, so each masked stretch is looked for by itself
            words = content[max(first, 0) : last].rpartition(THINK_TAGS[1])[2].strip()
            if (place := text.find(words, placed[-1][1] if placed else start, end)) < 0:
                raise LeftOutError(REWRITTEN)
            found = (place, place + len(words))
        placed.append((start if first < 0 else found[0], found[1]))
    return placed
