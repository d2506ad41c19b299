"""What `check` looks for: each kind's limit for `--strict`, and its remedy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from turnloom._core.options import flag
from turnloom._core.ragged import Array

EXAMPLES = 3

# Such as "a.json, line 3". In other people's datasets, a column named source may hold the text itself.
PLACE = r"^.+, (\w+ )?(line|row) \d+$"
_ANY_PLACE = r".+, [\w ]+ \d+"


class Trouble(NamedTuple):
    """`option` is a corpus's own remedy, with its value as typed. A `limit` of None is never passed."""

    name: str
    counted: str
    limit: float | None
    remedy: str
    option: tuple[str, str] | None = None


def _private(name: str, redacted: str) -> Trouble:
    remedy = "Remove them with Dataset.map or Dataset.filter, unless they may be learnt."
    return Trouble(name, "rows", 0, remedy, ("redact", redacted))


LEAKAGE = Trouble(
    "leakage",
    "responses of six or more words",
    0.1,
    "They are turns of train too, so scores will be too high. Split by conversation, with turnloom.split.",
)
REPEATS = Trouble(
    "repeated rows", "rows", 0.1, "Remove the copies, unless they are meant to weigh more.", ("dedupe", "")
)
NEAR_COPIES = REPEATS._replace(name="near-duplicates", remedy="turnloom.dedupe removes them.")
_IN_TRAIN = "Scores on them will be too high. turnloom.dedupe, given all splits, takes them out of train."
COPIES_OF_TRAIN = REPEATS._replace(name="near-duplicates of train", remedy=_IN_TRAIN)
SHARED_PROMPTS = REPEATS._replace(name="shared prompts", remedy=_IN_TRAIN)
NO_LINK = Trouble(
    "no link",
    "rows",
    0.1,
    "Their last turn may be no reply. Keep the others: rows.filter(lambda row: row['reply_to'][-1] >= 0).",
    ("linked_only", ""),
)
NO_LINKS_AT_ALL = Trouble("no link", "rows", None, "No row has one, so each turn is taken to answer those before it.")
PRIVATE = {
    "email": _private("e-mail addresses", "email"),
    "phone": _private("phone numbers", "phone"),
    "card": _private("card numbers", "card"),
    "secret": _private("secrets", "secret"),
}


def no_target(objective: str) -> Trouble:
    remedy = "They teach this objective nothing. If most rows are such, use data with more reply links and speakers."
    return Trouble(f"no {objective} target", "encoded rows", None, remedy)


def left_out(reason: str, counted: str) -> Trouble:
    return Trouble(
        f"skipped: {reason}", counted, None, "The recipe leaves them out, so its scores are of the other rows."
    )


def unknown(what: str, option: str) -> Trouble:
    return Trouble(f"unknown {what}", what, 0.05, f"Their text is lost. Pass {option} one that suits the language.")


@dataclass
class Finding:
    """`count` of a split's `total` things are of this kind. `options` are those that the corpus has."""

    kind: Trouble
    split: str
    source: str  # its name in a mixture
    options: Mapping[str, Any]
    count: int = 0
    total: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, batch: pa.Table, start: int, rows: Array, total: int) -> None:
        """Count these rows of a batch, whose first row has the number `start`."""
        self.count, self.total = self.count + len(rows), self.total + total
        for row in rows[: EXAMPLES - len(self.examples)]:
            self.add_example(batch, start, int(row))

    def add_example(self, batch: pa.Table, start: int, row: int) -> None:
        source = batch["source"][row].as_py() if "source" in batch.column_names else None
        # A user's own corpus may count other things than lines and rows.
        is_place = re.fullmatch(_ANY_PLACE if self.options else PLACE, str(source))
        self.examples.append(str(source) if is_place else f"row {start + row}")

    def as_json(self) -> dict[str, Any]:
        kind, share = self.kind, self.count / max(self.total, 1)
        remedy = kind.remedy
        if kind.option and kind.option[0] in self.options:
            remedy = f"Read the corpus with {flag(kind.option[0])} {kind.option[1]}".rstrip() + "."
        return {
            "kind": kind.name,
            "split": self.split,
            **({"source": self.source} if self.source else {}),
            "count": self.count,
            "total": self.total,
            "counted": kind.counted,
            "share": share,
            "limit": kind.limit,
            "over_limit": kind.limit is not None and share > kind.limit,
            "examples": self.examples,
            "remedy": remedy,
        }
