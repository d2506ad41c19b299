"""A chat template and its options, as the user gives them."""

import datetime
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from turnloom._core.hashing import digest
from turnloom._core.recipe import SideFiles
from turnloom.errors import SettingsError

_OURS = ("messages", "conversation", "tools", "tokenize", "add_generation_prompt", "continue_final_message")


class GivenTemplate:
    """From a file, or the template itself. It counts by its text, and is saved as part of the tokenizer."""

    def __init__(self, given: str) -> None:
        is_text = not os.path.isfile(given) and ("{%" in given or "{{" in given)
        try:
            self.source = given if is_text else Path(given).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise SettingsError(f"--chat-template could not be read ({error}). Pass a Jinja file in UTF-8.") from error
        self.lasting_digest = digest(self.source)
        self.entry = {"name": None if is_text else Path(given).name, "xxh3": self.lasting_digest}

    def side_files(self) -> SideFiles:
        return {}


def day_of(date: object) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(str(date))
    except ValueError:
        raise SettingsError(f"date (--date) must be written as in 2026-01-31, not {date!r}.") from None


def as_option_texts(options: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(f"{name}={json.dumps(value)}" for name, value in options.items())


def option_values(texts: Iterable[str]) -> dict[str, Any]:
    """A value is JSON, True or False, or else text."""
    values = {}
    for text in texts:
        name, equals, value = (part.strip() for part in str(text).partition("="))
        if not (equals and name.isidentifier()) or name in (*_OURS, "chat_template"):
            raise SettingsError(
                f"--template-option takes NAME=VALUE for a variable of the template, such as enable_thinking=false, "
                f"not {text!r}."
            )
        try:
            values[name] = json.loads(value.lower() if value.lower() in ("true", "false") else value)
        except ValueError:
            values[name] = value
    return values
