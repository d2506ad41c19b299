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
from turnloom.processing.preference.answers import Answer, among_people, gist, with_roles
from turnloom.processing.toolkit import (
    Description,
    Rule,
    counted,
    read_numbers,
    read_objects,
    read_texts,
    skipped,
    write_objects,
)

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
        kind: Any = "objects" if "messages" in features else "messages"
        tools = [Column("tools", "objects")] * ("tools" in features)
        options = [Column(_OPTIONS, "kept", feature='{"_type": "Json"}')] * (_OPTIONS in features)
        return [Column("prompt", kind), Column("chosen", kind), Column("rejected", kind), *tools, *options]

    def missing_columns(self, columns: Collection[str]) -> list[str]:
        return super().missing_columns(columns) or ["rejected or score"] * set(columns).isdisjoint(_JUDGEMENTS)

    @property
    def reads_eou(self) -> bool:
        return False

    def encode(self, batch: pa.Table) -> dict[str, Any]:
        """A row for each answer. It is a pair already if its source has a rejected one."""
        answers, tools = list(_answers(batch)), read_objects(batch, "tools")
        values: dict[str, Any] = {
            "tools": [own or [] for own in tools],
            _OPTIONS: [own or {} for own in read_objects(batch, _OPTIONS)],
        }
        values |= {name: [own[at] for own in answers] for at, name in enumerate(("prompt", "chosen", "rejected"))}
        chosen, rejected = (list(map(gist, values[name])) for name in ("chosen", "rejected"))
        is_pair, scores = np.array([bool(own.rejected) for own in answers], bool), _scores(batch)
        has_score = ~np.isnan(scores)
        scores = np.where(has_score, scores, self._labels(batch))
        is_linked = np.isin(_values(batch, "link_kind", "given"), ["given"]) | ("messages" in batch.column_names)
        conditions = [
            [not own or (pair and not other) for own, other, pair in zip(chosen, rejected, is_pair, strict=True)],
            [own == other for own, other in zip(chosen, rejected, strict=True)],
            ~is_pair & np.isnan(scores),
            ~is_pair & ~is_linked,
        ]
        faults = np.select(conditions, _FAULTS[2:], "")
        faults = np.array([own.fault or fault for own, fault in zip(answers, faults, strict=True)])
        # Scores compare within a thread. Answers with labels may stand anywhere in a file.
        threads = np.where(has_score, _values(batch, "thread", 0), 0).tolist()
        return {
            **{column.name: write_objects(values[column.name], column) for column in self.columns()},
            "rivals": _hashes([repr(own) for own in zip([own.rivals for own in answers], threads, tools, strict=True)]),
            "gist": _hashes(chosen),
            "rejected_gist": _hashes(rejected),
            "is_pair": is_pair,
            "score": np.nan_to_num(scores),
            "when": _times(batch, answers),
            **{skipped(fault): faults == fault for fault in _FAULTS},
        }

    def _labels(self, batch: pa.Table) -> Any:
        """As scores, where they tell true answers from false ones."""
        labels = read_numbers(batch, "label", missing=-1).values if self.input_split.has_zero_labels else -1
        return np.where(np.isin(labels, (0, 1)), labels, np.nan)

    def combine(self, encoded: pa.Table, counts: Counter[str]) -> Iterator[pa.Table]:
        given = np.flatnonzero(encoded["is_pair"].to_numpy())
        better, worse = self._pairs(encoded, np.flatnonzero(~encoded["is_pair"].to_numpy()), counts)
        better, worse = np.concatenate([given, better]), np.concatenate([given, worse])
        order = np.lexsort((worse, better))
        for start in range(0, len(order), _PAIRS_AT_ONCE):
            own, other = (encoded.take(rows[order[start : start + _PAIRS_AT_ONCE]]) for rows in (better, worse))
            rejected = pc.if_else(own["is_pair"], own["rejected"], other["chosen"])
            yield own.set_column(own.column_names.index("rejected"), "rejected", rejected)

    def _pairs(self, encoded: pa.Table, rows: Any, counts: Counter[str]) -> tuple[Any, Any]:
        """The rows of the better answers, and those of their rivals."""
        groups, gists, scores, times = (encoded[name].to_numpy()[rows] for name in ("rivals", "gist", "score", "when"))
        # Ranks are scores from 0 down. They, labels and the ratings of a model's answers owe nothing to time.
        features = self.input_split.features
        are_votes = "score" in features and "messages" not in features and scores.max(initial=0) > 0
        order = np.lexsort((scores, times * are_votes, groups))
        rows, groups, gists, scores = rows[order], groups[order], gists[order], scores[order]
        found = [np.zeros((2, 0), np.int64)]
        for back in range(1, self.max_rivals + 1):
            later = back + np.flatnonzero(groups[back:] == groups[:-back])
            high, low = np.maximum(scores[later], scores[later - back]), np.minimum(scores[later], scores[later - back])
            is_clear = (high - low >= self.min_vote_gap) & (high >= low * self.min_vote_ratio) if are_votes else True
            reasons = {
                "equal answers": gists[later] == gists[later - back],
                "scores too close": ~((high > low) & is_clear),
                "the earlier reply has more votes": scores[later] < high,
            }
            reason = np.select(list(reasons.values()), list(reasons), "")
            counts.update(counted(f"pairs left out: {own}") for own in reason[reason != ""])
            found.append(np.stack([later, later - back])[:, reason == ""])
        pairs, sizes = np.hstack(found), np.unique(groups, return_counts=True)[1]
        if (far := np.maximum(sizes - self.max_rivals - 1, 0)).any():
            counts[counted("pairs left out: beyond --max-rivals")] += int((far * (far + 1) // 2).sum())
        counts[skipped("no rival")] += (alone := int((sizes == 1).sum()))
        counts[skipped("no rival that is clearly better or worse")] += len(rows) - alone - len(np.unique(pairs))
        return rows[pairs[0]], rows[pairs[1]]

    def describe(self, row: Any, encoded: Any = None) -> Description:
        prompt, chosen, rejected = (list(map(_parsed, row[name])) for name in ("prompt", "chosen", "rejected"))
        parts = {f"{at} {message['role']}": gist([message]) for at, message in enumerate(prompt)}
        return Description(parts | {"chosen": gist(chosen), "rejected": gist(rejected)})

    def baselines(self, batch: dict[str, Any]) -> dict[str, dict[str, Rule]]:
        """A reward model can learn to prefer whichever answer is longer."""
        chosen, rejected = ([len(str(own)) for own in batch[name].to_pylist()] for name in ("chosen", "rejected"))
        longer = (1 + np.sign(np.subtract(chosen, rejected))) / 2
        credits = {"chance": np.full(len(longer), 0.5), "the longer answer": longer, "the shorter answer": 1 - longer}
        return {"preference": {name: Rule(_accuracy, (own,)) for name, own in credits.items()}}


def _accuracy(credits: Any) -> dict[str, float]:
    return {"accuracy": float(credits.mean())}


def _parsed(message: Any) -> Any:
    return json.loads(message) if isinstance(message, str) else message


def _answers(batch: pa.Table) -> Iterator[Answer]:
    texts, turns = read_texts(batch, "utterances", 1)
    said, speakers = pa.LargeListArray.from_arrays(turns.offsets, texts), read_numbers(batch, "speakers", 1).to_lists()
    people = zip(said.to_pylist(), speakers, *(read_objects(batch, name) for name in ("reply_to", "id")), strict=True)
    for own, messages, rejected in zip(
        people, *(read_objects(batch, name) for name in ("messages", "rejected")), strict=True
    ):
        yield with_roles(messages, rejected or []) if messages else among_people(*own)


def _scores(batch: pa.Table) -> Any:
    """NaN for none, which is also how pandas passes a missing one."""
    if "score" in batch.column_names and pa.types.is_floating(batch["score"].type):
        return batch["score"].to_numpy().astype(float)
    return read_numbers(batch, "score", dtype="float64", missing=np.nan).values


def _times(batch: pa.Table, answers: list[Answer]) -> Any:
    """In a chat with no times, the positions tell which reply is the later."""
    positions = pa.array([own.position for own in answers], pa.int64())
    is_timed = "time" in batch.column_names and pa.types.is_timestamp(batch["time"].type)
    return pc.coalesce(batch["time"].cast(pa.int64()), positions) if is_timed else positions


def _values(batch: pa.Table, name: str, default: Any) -> list[Any]:
    return list(batch[name].to_pylist()) if name in batch.column_names else [default] * len(batch)


def _hashes(texts: list[str]) -> Any:
    return np.array([xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)
