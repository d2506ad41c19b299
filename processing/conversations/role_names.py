"""What speakers' names say about who the assistant is."""

import functools
import re
from collections.abc import Collection, Sequence

from turnloom._core.roles import SYSTEM_ROLES

USUAL_ROLES = frozenset(["user", "assistant", "system", "tool"])
# Those of conversations with a model.
_ROLES = {
    **dict.fromkeys(["user", "human", "prompter"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bing", "bard", "bot", "chatbot", "model", "ai"], "assistant"),
    **dict.fromkeys(["functioncall", "toolcall"], "assistant"),
    **dict.fromkeys(["tool", "observation", "function", "functionresponse", "toolresponse", "toolresult"], "tool"),
    **{role: role for role in (*SYSTEM_ROLES, "ipython")},
}
# Those of recorded dialogues in which one person serves another.
_SERVERS = {"agent", "sys", "supporter", "listener", "operator"}
_SERVED = {"customer", "usr", "seeker", "caller", "client"}


@functools.lru_cache(maxsize=4096)
def plain_speaker(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


def model_role(speaker: str) -> str | None:
    return _ROLES.get(plain_speaker(speaker))


def is_role(speaker: str) -> bool:
    return model_role(speaker) is not None or plain_speaker(speaker) in _SERVERS | _SERVED


def says_who_answers(speakers: Collection[str]) -> bool:
    roles = set(map(model_role, speakers))
    return "assistant" in roles or {"user", "system"} <= roles or not _SERVERS.isdisjoint(map(plain_speaker, speakers))


def roles_of(speakers: Sequence[str]) -> list[str | None]:
    """In a conversation with a model, each turn's role. Beside the assistant, a single other name is the user."""
    if USUAL_ROLES.issuperset(speakers):
        return list(speakers)
    roles = list(map(model_role, speakers))
    others = {plain_speaker(speaker) for speaker, role in zip(speakers, roles, strict=True) if role is None}
    missing = {"user", "assistant"}.difference(roles)
    return [role or min(missing) for role in roles] if len(others) == len(missing) == 1 else roles


def is_with_a_model(speakers: Sequence[str]) -> bool:
    """Otherwise it is a recorded dialogue, in which SYSTEM may be the one who answers."""
    roles = list(map(model_role, speakers)) if "assistant" not in speakers else ["assistant"]
    if "assistant" in roles or "tool" in roles:
        return True
    opening = next((at for at, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
    return set(roles[opening:]) <= {"user"} or (opening > 0 and "user" in roles and "system" not in roles[opening:])


def responders_among(speakers: Collection[str], wanted: Collection[str] = ()) -> set[str]:
    """Those of a recorded dialogue whose replies are examples: whom the user or the file names, or else anyone."""
    if wanted:
        names = set(map(plain_speaker, wanted))
        return {speaker for speaker in speakers if plain_speaker(speaker) in names}
    served = {who for who in speakers if plain_speaker(who) in _SERVED or model_role(who) == "user"}
    servers = {who for who in speakers if plain_speaker(who) in _SERVERS or model_role(who) == "assistant"}
    systems = {who for who in speakers if served and model_role(who) == "system"}
    return servers or systems or set(speakers) - served
