"""Response retrieval with one embedding for a context and one for a response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.columns import Column
from turnloom._core.options import option
from turnloom._core.recipe import Recipe
from turnloom.errors import InputError
from turnloom.processing.toolkit import (
    Description,
    Draws,
    HardNegatives,
    Negatives,
    Ragged,
    Responses,
    changed,
    hash_rows,
    hash_words,
    skipped,
    truncated,
)

__all__ = ["BiEncoder"]


@dataclass(frozen=True, kw_only=True)
class BiEncoder(Recipe):
    """Texts for sentence-transformers: a context as `anchor`, and its response as `positive`.

    A model cuts a long text at its end. So an anchor starts with the turn that is answered, and ends with the oldest.
    """

    name = "bi-encoder"
    needs = ("utterances", "speakers")
    uses = Responses.USES
    keyed_by = ("anchor", "positive")

    max_utr_num: int = option(7, "Turns kept of a conversation, the response included.", minimum=2)
    negatives: int = option(0, "False responses for each context, beside those of the trainer's batch.", minimum=0)
    hard_negatives: int = option(0, "So many of them are among BM25's best matches for the context.", minimum=0)
    grounding: bool = option(True, "Put the persona and the knowledge into the anchor, where the rows have them.")
    predict: bool = option(False, "Write only anchors. Each row's last turn is still to be said, and may be empty.")

    def columns(self) -> list[Column]:
        names = ["anchor"] if self.predict else ["anchor", "positive", *self._negative_names]
        return [Column(name, "string") for name in names]

    @property
    def _negative_names(self) -> list[str]:
        wanted = 0 if self.predict else max(self.negatives, self.hard_negatives)
        return ["negative"] if wanted == 1 else [f"negative_{number + 1}" for number in range(wanted)]

    @property
    def reads_eou(self) -> bool:
        return False

    def encode(self, batch: pa.Table) -> dict[str, Any]:
        found = Responses.of(batch, self.input_split, grounding=self.grounding, predict=self.predict)
        others = found.turns.only(~found.is_answered)
        kept = others.tail(self.max_utr_num - 2)
        newest_first = kept.values[(kept.offsets[:-1] + kept.offsets[1:] - 1)[kept.rows] - np.arange(len(kept.values))]
        chosen = Ragged.join(found.answered, found.grounding, Ragged(newest_first, kept.offsets))
        lines = pa.LargeListArray.from_arrays(chosen.offsets, found.lines.take(chosen.values))
        anchors = pc.binary_join(lines, pa.scalar("\n", pa.large_string()))
        out = {
            # A question by itself is what a search would be given.
            "anchor": pc.if_else(chosen.lengths == 1, _without_speaker(anchors), anchors),
            "positive": found.texts,
            truncated("too many turns"): kept.lengths < others.lengths,
            **found.columns,
        }
        if self._negative_names:
            said = hash_rows(hash_words(_without_speaker(lines.values)))
            out |= {"hash": hash_rows(hash_words(found.texts)), "thread": found.threads}
            out["said"] = Ragged(said, chosen.offsets)
        if self._negative_names and self.input_split.is_one_batch:  # a last row alone must not stop the whole `map`
            is_kept = ~np.any([own for name, own in found.columns.items() if name != "source_row"], axis=0)
            has_no_other = len(np.unique(out["hash"][is_kept])) < 2
            out[skipped("no other response in its batch")] = np.full(len(is_kept), has_no_other)
        return out

    def make_pool(self, encoded: pa.Table) -> Any:
        if not self._negative_names:
            return None
        responses, known = encoded["positive"], (encoded["hash"].to_numpy(), encoded["thread"].to_numpy(), None)
        if self.hard_negatives:
            return responses, HardNegatives(*known, lambda rows: hash_words(responses.take(rows)))
        return responses, Negatives(*known)

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> dict[str, Any]:
        out, names = {name: batch[name] for name in ("anchor", "positive")}, self._negative_names
        if not names:
            return out
        (responses, negatives), (slots, rows) = pool, np.divmod(np.arange(len(names) * len(batch)), len(batch))
        wanted = (
            batch["hash"].to_numpy()[rows],
            draws.keys("negatives")[rows],
            batch["thread"].to_numpy()[rows],
            slots,
        )
        if self.hard_negatives:
            said = Ragged.from_arrow(batch["said"]).pad(self.max_utr_num + 1)[rows]
            contexts = hash_words(_without_speaker(batch["anchor"], None)).take(rows)
            drawn, is_easy = negatives.draw(*wanted, contexts, said, self.hard_negatives)
            out[changed("hard negative drawn at random for want of a match")] = is_easy
        else:
            drawn = negatives.draw(*wanted)
        if (drawn < 0).any():
            raise InputError(
                "No false response can be drawn, since all are the same. Add rows, or ask for no negatives."
            )
        return out | {name: responses.take(drawn[slots == slot]) for slot, name in enumerate(names)}

    def describe(self, row: Any, encoded: Any = None) -> Description:
        return Description({column.name: row[column.name] for column in self.columns()})

    @property
    def assumes_reply(self) -> bool:
        return not self.predict


def _without_speaker(lines: pa.Array, most: int | None = 1) -> pa.Array:
    return pc.replace_substring_regex(lines, r"(?m)^speaker -?\d+: ", "", max_replacements=most)
