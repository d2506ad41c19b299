"""BERT's inputs for a sentence or a pair of them, as Texar's `prepare_data.py` writes them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.columns import Column
from turnloom._core.options import option
from turnloom.processing.toolkit import (
    IGNORED,
    Description,
    Draws,
    Measures,
    Ragged,
    Template,
    TokenizingRecipe,
    changed,
    describe_pair,
    read_numbers,
    read_texts,
    refuse,
    truncated,
)

__all__ = ["Glue"]

_TEXT_COLUMNS = (
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("sentence",),
)
_TEXAR_NLI = ["contradiction", "entailment", "neutral"]


class _ColumnNames(NamedTuple):
    ids: str
    mask: str
    segments: str
    label: str


_NAMES = {
    "texar": _ColumnNames("input_ids", "input_mask", "segment_ids", "label_ids"),
    "transformers": _ColumnNames("input_ids", "attention_mask", "token_type_ids", "labels"),
}


@dataclass(frozen=True, kw_only=True)
class Glue(TokenizingRecipe):
    """BERT's inputs for GLUE and XNLI: one sentence or a pair, and a label."""

    name = "glue"
    needs = ()
    uses = (*dict.fromkeys(name for names in _TEXT_COLUMNS for name in names), "label")
    keyed_by = ("first", "second", "label")
    default_corpus = "glue/mrpc"
    window_rows = 16384

    max_seq_length: int = option(128, "Tokens in a sequence, special ones included.", minimum=5)
    style: Literal["texar", "transformers"] = option(
        "texar", "Texar's column names and label order, or those of transformers."
    )
    original: bool = option(False, "Write the arrays of Texar's own script, which labels unlabelled rows 0.")

    def columns(self) -> list[Column]:
        names, shape = _NAMES[self.style], (self.max_seq_length,)
        has_label = self.style == "texar" or self.input_split.labelled
        has_segments = self.style == "texar" or self.original or self.tokens.takes_segments
        return [
            Column(names.ids, "int32", shape, self.tokens.id("pad"), mask=names.mask),
            Column(names.mask, "int8", shape, mask=names.mask),
            *([Column(names.segments, "int8", shape, mask=names.mask)] if has_segments else []),
            *([Column(names.label, "float32" if self._is_score else "int32")] if has_label else []),
        ]

    def encode(self, batch: pa.Table) -> pa.Table:
        first, second = self._tokenized(batch)
        kept, kept_second = self._template.cut(first, second)
        both = Ragged.join(kept, kept_second)
        is_made_up = self._no_label == 0 and "label" not in batch.column_names
        return pa.table(
            {
                "first": kept.to_arrow(),
                "second": kept_second.to_arrow(),
                "label": self._labels(batch),
                changed("no column label, so 0 is written"): np.full(len(batch), is_made_up),
                truncated("too many tokens"): both.lengths < first.lengths + second.lengths,
                **self.tokens.count_tokens(both),
            }
        )

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> dict[str, Any]:
        names = _NAMES[self.style]
        ids, mask, segments = self._template.fill(Ragged.from_arrow(batch["first"]), Ragged.from_arrow(batch["second"]))
        return {names.ids: ids, names.mask: mask, names.segments: segments, names.label: batch["label"]}

    def describe(self, row: Mapping[str, Any], encoded: Mapping[str, Any] | None = None) -> Description:
        names, classes = _NAMES[self.style], self.describe_labels()
        label = row.get(names.label) if self.input_split.labelled else None
        words = "none" if label is None else f"{label} ({classes[label]})" if classes and label >= 0 else f"{label:g}"
        text = describe_pair(self.tokens, row[names.ids], row[names.mask], row.get(names.segments, ()))
        return Description({"text": text, "label": words})

    def describe_batch(self, batch: dict[str, Any]) -> Measures:
        names = _NAMES[self.style]
        lengths = {"tokens": (batch[names.mask].sum(axis=1), self.max_seq_length)}
        if not self.input_split.labelled:
            return Measures(lengths)
        title = "score, rounded" if self._is_score else "label"
        return Measures(lengths, {title: (np.rint(batch[names.label]), self.describe_labels() or ())})

    @cached_property
    def _template(self) -> Template:
        return Template(self.tokens, self.max_seq_length, bert=self.original and self.style == "texar")

    @property
    def _no_label(self) -> int:
        if self.style == "texar":
            return 0 if self.original else -1
        return -1 if self._is_score else IGNORED

    @property
    def _is_score(self) -> bool:
        return str(getattr(self.input_split.features.get("label"), "dtype", "")).startswith("float")

    @property
    def _corpus_classes(self) -> list[str] | None:
        label = self.input_split.features.get("label")
        return label.names if isinstance(label, datasets.ClassLabel) else None

    def describe_labels(self) -> Sequence[str] | None:
        classes = self._corpus_classes
        return _TEXAR_NLI if self.style == "texar" and classes and sorted(classes) == _TEXAR_NLI else classes

    def _tokenized(self, batch: pa.Table) -> tuple[Ragged, Ragged]:
        """Each row's texts are in the first columns that it has values in, since joined tasks name theirs apart."""
        layouts, left = _text_columns(batch.column_names), np.ones(len(batch), bool)
        firsts, seconds, order = [], [], []
        for names in layouts:
            chosen = left & np.all([batch[name].is_valid().to_numpy() for name in names], axis=0)
            rows, left = batch if chosen.all() else batch.filter(chosen), left & ~chosen
            first, *rest = (self.tokens.encode(read_texts(rows, name)[0]) for name in names)
            firsts.append(first)
            seconds.append(rest[0] if rest else first.head(0))
            order.append(np.flatnonzero(chosen))
        refuse(batch, np.flatnonzero(left), f"{' or '.join(layouts[0])} has a missing value")
        places = np.argsort(np.concatenate(order))
        return Ragged.stack(firsts).take(places), Ragged.stack(seconds).take(places)

    def _labels(self, batch: pa.Table) -> np.ndarray:
        if "label" not in batch.column_names:
            return np.full(len(batch), self._no_label, np.int32)
        labels = read_numbers(batch, "label", dtype="float32" if self._is_score else "int32", missing=-1).values
        is_missing = labels == -1
        if not self.input_split.labelled:
            refuse(batch, np.flatnonzero(~is_missing), "this row has a label, and the stream's first rows have none")
        if classes := self._corpus_classes:
            is_unknown = (labels < -1) | (labels >= len(classes))
            refuse(batch, np.flatnonzero(is_unknown), f"label is none of the {len(classes)} classes, nor -1")
            order = self.describe_labels() or classes
            labels = np.array([order.index(name) for name in classes])[labels]
        return np.where(is_missing, self._no_label, labels)

    def missing_columns(self, columns: Collection[str]) -> list[str]:
        return [] if _text_columns(columns) else list(_TEXT_COLUMNS[0])


def _text_columns(columns: Collection[str]) -> list[tuple[str, ...]]:
    return [names for names in _TEXT_COLUMNS if all(name in columns for name in names)]
