"""The preference recipe's settings, columns and steps."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from turnloom._core.columns import Column
from turnloom._core.options import option
from turnloom._core.recipe import Recipe
from turnloom.processing.preference.answers import Answer, answers_in, gist
from turnloom.processing.preference.pairing import Votes, pairs_among
from turnloom.processing.toolkit import (
    Description,
    Rule,
    read_numbers,
    read_objects,
    share_right,
    skipped,
    write_objects,
)

_PARTS = ("prompt", "chosen", "rejected")
_JUDGEMENTS = ("rejected", "score", "label")
_OPTIONS = "chat_template_kwargs"
_FAULTS = (
    "no prompt",
    "the two sides differ before the answer",
    "empty answer",
    "equal answers",
    "no score",
    "no given link",
)
_PAIRS_AT_ONCE = 8192


@dataclass(frozen=True, kw_only=True)
class Preference(Recipe):
    """A `prompt` with a `chosen` and a `rejected` answer, as messages for TRL's DPOTrainer and RewardTrainer.

    A pair is a file's own, or two answers to one message that differ in rank, in label or clearly in votes.
    """

    name = "preference"
    needs = ("utterances", "speakers")
    uses = (*_JUDGEMENTS, "messages", "tools", _OPTIONS, "reply_to", "link_kind", "time", "thread", "id")
    keyed_by = ("gist", "rejected_gist")
    default_corpus = "conversations"
    holds_gil = True

    min_vote_ratio: float = option(2.0, "A chosen reply has at least so many times its rival's votes.", minimum=1)
    min_vote_gap: float = option(3.0, "And at least so many votes more.", minimum=0)
    max_rivals: int = option(16, "An answer is compared with so many before it, in time or else in rank.", minimum=1)

    def columns(self) -> list[Column]:
        features = self.input_split.features
        tools = [Column("tools", "objects")] * ("tools" in features)
        options = [Column(_OPTIONS, "kept", feature='{"_type": "Json"}')] * (_OPTIONS in features)
        return [*(Column(name, "objects") for name in _PARTS), *tools, *options]

    def missing_columns(self, columns: Collection[str]) -> list[str]:
        return super().missing_columns(columns) or ["rejected or score"] * set(columns).isdisjoint(_JUDGEMENTS)

    @property
    def reads_eou(self) -> bool:
        return False

    def encode(self, batch: pa.Table) -> dict[str, Any]:
        """A row for each answer. It is a pair already if its source has a rejected one."""
        answers, tools = list(answers_in(batch)), read_objects(batch, "tools")
        values: dict[str, Any] = {
            "tools": [own or [] for own in tools],
            _OPTIONS: [own or {} for own in read_objects(batch, _OPTIONS)],
        }
        values |= {name: [own[at] for own in answers] for at, name in enumerate(_PARTS)}
        chosen, rejected = (list(map(gist, values[name])) for name in ("chosen", "rejected"))
        is_pair, scores = np.array([bool(own.rejected) for own in answers], bool), _scores(batch)
        has_score = ~np.isnan(scores)
        scores = np.where(has_score, scores, self._labels(batch))
        is_linked = np.array([own in ("given", None) for own in read_objects(batch, "link_kind")])
        has_roles = np.array([own.has_roles for own in answers], bool)
        conditions = [
            [not own or (pair and not other) for own, other, pair in zip(chosen, rejected, is_pair, strict=True)],
            [own == other for own, other in zip(chosen, rejected, strict=True)],
            ~is_pair & np.isnan(scores),
            ~is_pair & ~is_linked & ~has_roles,
        ]
        faults = np.select(conditions, _FAULTS[2:], "")
        faults = np.array([own.fault or fault for own, fault in zip(answers, faults, strict=True)])
        # Scores compare within a thread. Answers with labels may stand anywhere in a file.
        threads = [own if flag else None for own, flag in zip(read_objects(batch, "thread"), has_score, strict=True)]
        return {
            **{column.name: write_objects(values[column.name], column) for column in self.columns()},
            "rivals": _hashes([repr(own) for own in zip([own.rivals for own in answers], threads, tools, strict=True)]),
            "gist": _hashes(chosen),
            "rejected_gist": _hashes(rejected),
            "is_pair": is_pair,
            "has_roles": has_roles,
            "score": np.nan_to_num(scores),
            "when": _times(batch, answers),
            **{skipped(fault): faults == fault for fault in _FAULTS},
        }

    def _labels(self, batch: pa.Table) -> Any:
        """As scores, where they tell true answers from false ones."""
        labels = read_numbers(batch, "label", missing=-1).values if self.input_split.has_zero_labels else -1
        return np.where(np.isin(labels, (0, 1)), labels, np.nan)

    def combine(self, encoded: pa.Table, counts: Counter[str]) -> Iterator[pa.Table]:
        given, single = (np.flatnonzero(encoded["is_pair"].to_numpy() == own) for own in (True, False))
        answers = encoded.select(["rivals", "gist", "score", "when", "has_roles"]).take(single)
        # Ranks are scores from 0 down, and the score of a model's answer is a rating.
        are_votes = "score" in self.input_split.features and (answers["score"].to_numpy() > 0).any()
        are_votes = are_votes and not answers["has_roles"].to_numpy().any()
        votes = Votes(self.min_vote_ratio, self.min_vote_gap) if are_votes else None
        pairs = np.hstack([[given, given], single[pairs_among(answers, votes, self.max_rivals, counts)]])
        pairs = pairs[:, np.lexsort(pairs[::-1])]
        for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
            own, other = map(encoded.take, pairs[:, start : start + _PAIRS_AT_ONCE])
            rejected = pc.if_else(own["is_pair"], own["rejected"], other["chosen"])
            yield own.set_column(own.column_names.index("rejected"), "rejected", rejected)

    def describe(self, row: Any, encoded: Any = None) -> Description:
        prompt, chosen, rejected = (list(map(_parsed, row[name])) for name in _PARTS)
        parts = {f"{at} {message['role']}": gist([message]) for at, message in enumerate(prompt)}
        return Description(parts | {"chosen": gist(chosen), "rejected": gist(rejected)})

    def baselines(self, batch: dict[str, Any]) -> dict[str, dict[str, Rule]]:
        """A reward model can learn to prefer whichever answer is longer."""
        chosen, rejected = ([len(str(own)) for own in batch[name].to_pylist()] for name in ("chosen", "rejected"))
        longer = (1 + np.sign(np.subtract(chosen, rejected))) / 2
        credits = {"chance": np.full(len(longer), 0.5), "the longer answer": longer, "the shorter answer": 1 - longer}
        return {"preference": {name: Rule(share_right, (own,)) for name, own in credits.items()}}


def _parsed(message: Any) -> Any:
    return json.loads(message) if isinstance(message, str) else message


def _scores(batch: pa.Table) -> Any:
    """NaN for none, which is also how pandas passes a missing one."""
    if "score" in batch.column_names and pa.types.is_floating(batch["score"].type):
        return batch["score"].to_numpy().astype(float)
    return read_numbers(batch, "score", dtype="float64", missing=np.nan).values


def _times(batch: pa.Table, answers: list[Answer]) -> Any:
    """In a chat with no times, the positions tell which reply is the later."""
    positions = pa.array([own.position for own in answers], pa.int64())
    kind = batch["time"].type if "time" in batch.column_names else pa.null()
    is_timed = pa.types.is_timestamp(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return pc.coalesce(batch["time"].cast(pa.int64(), safe=False), positions) if is_timed else positions


def _hashes(texts: list[str]) -> Any:
    return np.array([xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)
