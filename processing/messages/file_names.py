"""File names less the names of people, for `source` and for the manifest."""

import re

from turnloom.processing.messages.names import People

_MEMBERS = re.compile(
    r"""(?<=mpdm-)[^/]+
    | (?<=Direct[ ]Messages[ ]-[ ])[^/]+(?=\.json|\.csv)
    | [^/]+(?=[ _-]WhatsApp)
    | (?<=WhatsApp[ _-])[^/]+?(?=\.txt|\.zip|/)
    | [^/]+(?=/message_\d+\.json)""",
    re.VERBOSE,
)
_SUFFIXES = re.compile(r"(?i)(?:\.(?:txt|[ct]sv|json|jsonl|ndjson|parquet|arrow|zip|tar|tgz|gz|bz2|xz|zst))+$")
# Longer runs of digits may be a phone number, after which a chat with no contact is named.
_NAMES_NOBODY = re.compile(
    r"(?i)[ _-]?(?:(?:chats?|data|export|log|messages?|part|result|tweets|users|train|valid|validation|dev|test)"
    r"[ _-]?)*(?:\d{1,4}|\d{4}-\d\d-\d\d)?" + _SUFFIXES.pattern.removeprefix("(?i)")
)


def without_members(path: str) -> str:
    """Exporters name a private chat's folder or file after its members, silent ones too."""
    return _MEMBERS.sub("user", path)


def anonymous_file_name(address: str, number: int) -> str:
    """Exporters and users name files after people in any language, so only a name of known words is kept."""
    name = re.split(r"[/\\]", address.partition("?")[0])[-1]
    return name if _NAMES_NOBODY.fullmatch(name) else f"chat {number}{''.join(_SUFFIXES.findall(name))}"


def without_people(path: str, people: People) -> str:
    for separator in "_ ":  # an underscore may be part of a name, or stand between words
        for start, name in reversed(list(people.within(path.replace("_", separator)))):
            path = f"{path[:start]}user{path[start + len(name) :]}"
    return path
