"""Which rows a model takes."""

import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

PRETRAINING, ADDRESSEE = "MpcBertForPreTraining", "MpcBertForAddressee"
SPEAKER, RESPONSE = "MpcBertForSpeaker", "MpcBertForResponseSelection"


def models_for(columns: Collection[str]) -> list[str]:
    """With a graph, the rows of `addressee` and `speaker` have the same columns."""
    if any(name.startswith("speaker_ids_") for name in columns):
        return [PRETRAINING]
    if "speaker_ids" not in columns:
        return []
    if "cls_positions" not in columns:
        return [RESPONSE]
    if "rsp_position" not in columns:
        return [ADDRESSEE]
    return [SPEAKER, ADDRESSEE] if "utr_lens" in columns else [SPEAKER]


def taking(columns: Iterable[str]) -> Callable[[F], F]:
    """Declare the keywords of a `forward(self, **batch)`, since `Trainer` drops the columns that it does not list."""

    def declare(forward: F) -> F:
        own, batch = inspect.signature(forward).parameters.values()
        named = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in columns]
        forward.__signature__ = inspect.Signature([own, *named, batch])  # type: ignore[attr-defined]
        return forward

    return declare
