"""Which column holds what, and which of the others look as if they should have been used."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from turnloom._core.options import flag, option
from turnloom.builders._base.chat_log import own_columns
from turnloom.builders._readers.config import TableConfig, TimedConfig
from turnloom.builders._readers.message_columns import USUAL
from turnloom.builders._readers.renaming import pairs_of
from turnloom.builders._readers.values import plain_name
from turnloom.processing.conversations.replies import LOSS_FLAGS

NEEDED = ("speaker", "text")
DETAILS = ("toolcalls", "functioncall", "toolcallid", "reasoningcontent", *LOSS_FLAGS)  # of a model's message

_WITH_OPTIONS = ("id", "speaker", "text", "reply", "conversation", "time", "addressee")

# Matched against a name's words, as in "reply to id".
_LOOKS_LIKE = {
    "reply": r"(?!.*\b(count|num|n|users?|text|name|is)\b).*\b(repl(y|ied)|parent|(response|answer) to)|thread ts",
    "conversation": (
        r"(.* )?(conv\w*|chat|channel|room|thread|dialog(ue)?|session|ticket|topic|group|scene|episode|transcript)"
        r" ?(id|uuid|key|name|title|no|nr|num|number)?$"
    ),
    "time": r"(?!.*\b(zone|edit\w*|updat\w*)\b).*(\b(time|date|created|posted)|\bat$)",
}
_PLURALS = {"reply": "replies", "conversation": "chats", "time": "times"}


@dataclass
class MessagesConfig(TimedConfig, TableConfig):
    id_column: str | None = option(None, "The column of message ids, if it has no usual name; '' for none.")
    speaker_column: str | None = option(None, "The column of speakers, if it has no usual name.")
    text_column: str | None = option(None, "The column of texts, if it has no usual name.")
    reply_column: str | None = option(None, "The column with the id that a message replies to; '' for none.")
    conversation_column: str | None = option(None, "The column that tells chats apart; '' for none.")
    time_column: str | None = option(None, "The column of times; '' for none.")
    addressee_column: str | None = option(None, "The column with the speaker whom a message is for; '' for none.")

    def __post_init__(self) -> None:
        """In `columns`, any usual name of a part stands for that part's option."""
        super().__post_init__()
        others = []
        for ours, theirs in pairs_of(self.columns).items():
            part = next((part for part in _WITH_OPTIONS if plain_name(ours) in (part, *USUAL[part])), None)
            if part is None or plain_name(ours) == "role" or (not theirs and ours != part):
                others.append(f"{ours}={theirs}")
            else:
                setattr(self, f"{part}_column", theirs)
        self.columns = tuple(others)


def setting_of(config: MessagesConfig, role: str) -> str | None:
    return getattr(config, f"{role}_column", None)


def given_columns(config: MessagesConfig) -> dict[str, str]:
    return {role: name for role in USUAL if (name := setting_of(config, role))}


def is_mapped(config: MessagesConfig) -> bool:
    return bool(config.time_format) or any(setting_of(config, role) is not None for role in USUAL)


def spellings_of(config: MessagesConfig) -> dict[str, list[str]]:
    """For each role that is wanted, the names to look for."""
    given = {role: plain_name(name) for role, name in given_columns(config).items()}
    spellings = {}
    for role, usual in USUAL.items():
        main_role = {"clock": "time", "thread": "conversation"}.get(role, role)
        if role in NEEDED or setting_of(config, main_role) != "":
            spellings[role] = [given[role]] if role in given else [name for name in usual if name not in given.values()]
    return spellings


def choose(keys: Sequence[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The place of each role's column. No column has two roles."""
    places = {plain_name(key): at for at, key in enumerate(keys)}
    chosen: dict[str, int] = {}
    for role, names in spellings.items():
        found = next((places[name] for name in names if name in places), None)
        if found is not None and (found not in chosen.values() or len(names) == 1):
            chosen[role] = found
    if "clock" in chosen and "date" not in plain_name(keys[chosen.get("time", chosen["clock"])]):
        del chosen["clock"]
    return chosen


def suspects_among(keys: Sequence[str], chosen: Mapping[str, int]) -> list[int]:
    """The places of the unused columns whose names suit one that tells chats apart."""
    return [at for at, key in enumerate(keys) if at not in chosen.values() and looks_like("conversation", key)]


def kept_among(keys: Sequence[str], config: MessagesConfig) -> dict[str, int]:
    """The places of the columns that go into the table of messages as they are."""
    places = {plain_name(key): at for at, key in enumerate(keys)}
    return {name: places[plain_name(name)] for name in ["role", *own_columns(config)] if plain_name(name) in places}


def looks_like(role: str, key: str) -> bool:
    words = " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+", key)).lower()
    return bool(re.match(_LOOKS_LIKE[role], words))


def doubt(role: str, key: str, chosen: str | None) -> str:
    """About a column that is not used, though its name suits a role."""
    name = flag(f"{role}_column")
    problem = f"but {chosen!r} is used, which does not agree with it" if chosen else "but is not used"
    return (
        f"the column {key!r} looks like {_PLURALS[role]}, {problem}. Pass {name} {key!r}, or {name} {chosen or ''!r}."
    )
