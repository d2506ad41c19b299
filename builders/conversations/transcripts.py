"""A dialogue in one string."""

import re
from typing import Any

from turnloom._core.roles import parsed

_ROLE = "human|user|assistant|system|gpt|bot|ai|agent|customer"
# A text is parted by the first of these that it starts with. So in HH-RLHF, a line such as "Note:" is no turn.
_ROLE_MARKS = [
    re.compile(r"(?:<\|im_end\|>\s*)?<\|im_start\|>(\w+)\n"),
    re.compile(rf"(?i)###\s*({_ROLE}):[ \n]?"),
    re.compile(r"(?:\A|\n\n)(Human|Assistant): ?"),
    re.compile(rf"(?im)^[ \t]*({_ROLE}): ?"),
]
_NAME_MARK = re.compile(r"(?m)^[ \t]*#?([^\W_][\w.'’ -]{0,29}?)#?(?::(?!//|\d\d\b)|：) ?")


def turns_in_text(text: str, has_names: bool) -> list[Any] | None:
    """None if nothing marks turns in it. Any name before a colon may start one only where the text `has_names`."""
    if isinstance(found := parsed(text), list):
        return found
    if "__eou__" in text:
        return turns_before_eou(text)
    text = text.replace("\r\n", "\n").strip().removesuffix("<|im_end|>")
    for mark in [*_ROLE_MARKS, *[_NAME_MARK] * has_names]:
        before, *parts = mark.split(text)
        if len(parts) > 2 and not before.strip():
            return [{"role": who, "content": said.strip()} for who, said in zip(parts[::2], parts[1::2], strict=True)]
    return None


def turns_before_eou(text: str) -> list[str]:
    return [turn.strip() for turn in text.strip().removesuffix("__eou__").split("__eou__")]
