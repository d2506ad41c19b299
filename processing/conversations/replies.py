"""A model's replies as trainers and providers write them: in parts or channels, and with flags for the loss."""

import functools
import itertools
import re
import reprlib
from collections.abc import Container, Iterable
from typing import Any

from turnloom._core.roles import CONTINUES, Message, is_two_texts, without_parts
from turnloom.errors import RecordError

LOSS_FLAGS = ("weight", "loss", "lossmask", "lossweight", "train", "training", "trainable", "masked")
USUAL_KEYS = frozenset(["role", "content", "tool_calls", "tool_call_id", "name", "reasoning_content"])


def plain_messages(items: Iterable[Any], joined: Container[int] = ()) -> list[Message]:
    """Each with text for its `content`, and with `weight` 0 in the place of any flag that takes the loss off it.

    Reasoning that is an item of its own becomes part of the next reply, and the items at `joined` part of the one
    before. A reply of which only some parts carry the loss becomes several, which each `continues` the last.
    """
    messages, is_thought = list[Message](), False
    for at, item in enumerate(items):
        if is_two_texts(item) and not is_thought:
            messages.append(item)
            continue
        found, was_thought = _pieces(item), is_thought
        is_thought = item.get("channel") == "analysis" and "tool_calls" not in found[-1]
        if (was_thought or at in joined) and messages and messages[-1]["role"] == found[0]["role"] == "assistant":
            found[0] = join_replies(messages.pop(), found[0])
        messages += found
    return messages


def join_replies(earlier: Message, later: Message) -> Message:
    joined = earlier | later | {"content": earlier.get("content", "") + later.get("content", "")}
    if "reasoning_content" in earlier and "reasoning_content" in later:
        joined["reasoning_content"] = f"{earlier['reasoning_content']}\n\n{later['reasoning_content']}"
    calls = [*earlier.get("tool_calls", ()), *later.get("tool_calls", ())]
    return joined | ({"tool_calls": calls} if calls else {})


def is_masked(item: dict[str, Any], default: bool = False) -> bool:
    """Whether a flag says that a turn, or a part of one, is only context."""
    found = []
    for key, value in item.items():
        if (name := _flag_named(key)) and value is not None:
            number = _as_number(value) if isinstance(value, str) else value
            if number not in (0, 1):
                raise RecordError("loss weight", f"{key} is {reprlib.repr(value)}, and a reply has the weight 0 or 1")
            found.append(number == (name == "masked"))
    return any(found) if found else default


@functools.lru_cache(maxsize=1024)
def _flag_named(key: str) -> str | None:
    return name if (name := re.sub(r"[\W_]+", "", key.lower())) in LOSS_FLAGS else None


def _pieces(item: Any) -> list[Message]:
    if not isinstance(item, dict) or (USUAL_KEYS.issuperset(item) and type(item.get("content")) is not list):
        return [without_parts(item)]
    message = {key: value for key, value in item.items() if not _flag_named(key) and key != "train_detail"}
    if item.get("role") != "assistant":
        return [without_parts(message)]
    is_off, parts = is_masked(item), _parts(item)
    runs = itertools.groupby(parts, lambda part: is_masked(part, is_off) if isinstance(part, dict) else is_off)
    marked = [(is_context, list(run)) for is_context, run in runs]
    if len(marked) < 2:
        pieces = [without_parts(message) | ({"weight": 0} if (marked[0][0] if marked else is_off) else {})]
    else:
        pieces = _in_runs(message, marked)
    if pieces[0].pop("channel", None) == "analysis" and (thought := pieces[0].get("content")) and len(pieces) == 1:
        pieces[0] |= {"content": "", "reasoning_content": thought}
    return pieces


def _in_runs(message: Message, runs: list[tuple[bool, list[Any]]]) -> list[Message]:
    """The message's own keys, such as its calls, go with the first run that carries the loss."""
    pieces: list[Message] = []
    for is_context, parts in runs:
        piece = without_parts({"role": "assistant"} | ({} if is_context else message) | {"content": parts})
        if is_context and ("tool_calls" in piece or (pieces and "reasoning_content" in piece)):
            raise RecordError("loss flag on a part", "a call or a thought inside a reply cannot be kept from the loss")
        message = message if is_context else {}
        pieces.append(piece | ({"weight": 0} if is_context else {}) | ({CONTINUES: True} if pieces else {}))
    return pieces


def _as_number(text: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(text.strip().lower(), text))
    except ValueError:
        return None


def _parts(item: Message) -> list[Any]:
    """Axolotl's `train_detail` gives the first and last characters of each part. What it does not name is context."""
    content, details = item.get("content"), item.get("train_detail")
    if not details:
        return content if isinstance(content, list) else []
    try:
        trained = {at for own in details if own["train"] for at in range(len(content or ""))[_slice(own)]}
    except (TypeError, KeyError):
        raise RecordError("loss flag on a part", "train_detail lists begin_offset, end_offset and train") from None
    runs = itertools.groupby(enumerate(str(content)), lambda pair: pair[0] in trained)
    return [{"type": "text", "text": "".join(own for _, own in run), "train": is_trained} for is_trained, run in runs]


def _slice(detail: dict[str, Any]) -> slice:
    return slice(detail["begin_offset"], detail["end_offset"] + 1)
