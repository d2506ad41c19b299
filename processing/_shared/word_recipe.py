"""What IoI and DAM share: turns of word ids, cut to a fixed grid."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.baselines import Rules, response_rules
from turnloom._core.columns import Batch, Column
from turnloom._core.counts import counted, truncated, unknown_among
from turnloom._core.description import Description, Measures, Turn
from turnloom._core.inputs import batches, lists, read_numbers, read_texts, refuse
from turnloom._core.options import option
from turnloom._core.ragged import Ragged, copy_stretches, nest, unnest
from turnloom._core.recipe import Recipe, Resource, Row, SideFiles
from turnloom.errors import SettingsError
from turnloom.processing._shared.labels import NO_LABEL, checked_labels
from turnloom.processing._shared.vocabulary import RESERVED, UNKNOWN, Vocabulary, count_words
from turnloom.processing._shared.word_files import Vectors, read_word_list

VOCABULARY_FILE = "vocabulary.txt"


class Limits(NamedTuple):
    turns: int
    words: int
    keeps_last_turns: bool = True
    keeps_last_words: bool = True


class GridNames(NamedTuple):
    """What a model calls each column."""

    context: str
    context_lengths: str
    turns: str
    response: str
    response_length: str
    label: str


class _WordsResource(NamedTuple):
    vocabulary: Vocabulary
    vectors: Vectors | None

    @property
    def entry(self) -> dict[str, Any]:
        return {"words": len(self.vocabulary.words), "xxh3": self.lasting_digest}

    @property
    def lasting_digest(self) -> str:
        return (self.vectors or self.vocabulary).digest

    def side_files(self) -> SideFiles:
        files: SideFiles = {VOCABULARY_FILE: lambda sink: sink.write(self.vocabulary.as_lines())}
        return files | ({"embeddings.npy": self.vectors.save_matrix} if self.vectors else {})


@dataclass(frozen=True, kw_only=True)
class WordRecipe(Recipe):
    needs = ("utterances", "group")
    uses = ("label", "word_ids")
    keyed_by = ("turns", "label", "group")
    default_corpus = "ubuntu-v1"
    window_rows = 4096
    _names: ClassVar[GridNames]

    vectors: str | os.PathLike[str] | None = option(None, "word2vec (text or binary), GloVe or fastText .vec file.")
    vocabulary: str | os.PathLike[str] | Sequence[str] | None = option(
        None, "A file with one word a line. With neither this nor --vectors, words are counted in the training split."
    )
    min_count: int = option(1, "A counted vocabulary leaves out rarer words.", minimum=1)
    original: bool = option(False, "Write the arrays of the paper's own script, quirks included.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vectors is not None and self.vocabulary is not None:
            raise SettingsError("Pass --vectors or --vocabulary, not both: the vectors' words are the vocabulary.")

    def needs_fit(self) -> bool:
        return self.vectors is None and self.vocabulary is None and "word_ids" not in self.input_split.features

    def fit(self, train: datasets.Dataset | datasets.IterableDataset) -> Self:
        if not self.needs_fit():
            return self
        utterances = (
            read_texts(batch, "utterances", 1)[0] for batch in batches(train, ["utterances"], self.window_rows)
        )
        return replace(self, vocabulary=count_words(utterances, self.min_count))

    def encode(self, batch: pa.Table) -> pa.Table:
        limits = self._limits
        has_ids = "word_ids" in batch.column_names
        if has_ids and self.resources():
            raise SettingsError("This corpus is already word ids. Leave out --vectors and --vocabulary.")
        offsets = (lists(batch, "word_ids", 2) if has_ids else lists(batch, "utterances", 1))[1][0]
        sizes = np.diff(offsets)
        refuse(batch, np.flatnonzero(sizes == 0), "there is no response")
        context = Ragged(np.arange(offsets[-1]), offsets).head(sizes - 1)
        kept = context.tail(limits.turns) if limits.keeps_last_turns else context.head(limits.turns)
        chosen = Ragged.join(kept, Ragged(offsets[1:] - 1, np.arange(len(batch) + 1)))
        if has_ids:
            words = read_numbers(batch, "word_ids", 2, "int32")
            refuse(batch, np.flatnonzero(words.merge(offsets).sums(words.values < 0)), "word_ids has a negative id")
            words = words.take(chosen.values)
        else:
            words = self._words.encode(read_texts(batch, "utterances", 1)[0], chosen.values)
        cut = words.tail(limits.words) if limits.keeps_last_words else words.head(limits.words)
        ids, rows = cut.values, cut.merge(chosen.offsets)
        counts = {counted("words"): rows.lengths}
        if not has_ids:
            counts[unknown_among("words")] = rows.sums(ids == 0)
            ids[ids == 0] = self._unknown_id
        return pa.table(
            {
                "turns": nest(Ragged(ids, cut.offsets).to_arrow(), chosen.offsets),
                "label": checked_labels(batch) if "label" in batch.column_names else np.full(len(batch), NO_LABEL),
                "group": read_numbers(batch, "group").values,
                truncated("too many turns"): kept.lengths < context.lengths,
                truncated("too many words"): chosen.sums(words.lengths > limits.words) > 0,
                **counts,
            }
        )

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        def text(ids: Sequence[int]) -> str:
            return self._words.decode(ids) if self.vocabulary or self.vectors else " ".join(map(str, ids))

        context, lengths, _, response, response_length, label = (row[name] for name in self._names)
        said = [text(turn[:length]) for turn, length in zip(context, lengths, strict=True) if length]
        judged = "none" if label == NO_LABEL else f"{label} ({'true' if label else 'false'} response)"
        verdict = f"{judged}, in group {row['group']}"
        parts = {"response": text(response[:response_length]), "label": verdict}
        return Description(parts, [Turn(f"speaker {1 + at % 2}", turn) for at, turn in enumerate(said)])

    @property
    def _limits(self) -> Limits:
        raise NotImplementedError

    @property
    def _unknown_id(self) -> int:
        return UNKNOWN

    def _grid(self, batch: pa.Table, turns_at_end: bool) -> Batch:
        limits, words = self._limits, Ragged.from_arrow(batch["turns"])
        turns = np.diff(unnest(batch["turns"])[1]) - 1
        # One more slot than the context has, for the response.
        slots = np.arange(limits.turns + 1)
        is_used = slots >= limits.turns - turns[:, None] if turns_at_end else slots < turns[:, None]
        is_used[:, -1] = True
        lengths = np.zeros(is_used.shape, np.int32)
        lengths[is_used] = words.lengths
        # All responses stand after all contexts, so that neither column must be copied out of the other.
        size, grid = len(batch) * limits.turns, np.zeros((is_used.size, limits.words), np.int32)
        lines = np.column_stack([np.arange(size).reshape(-1, limits.turns), size + np.arange(len(batch))])
        ids = words.values.astype(np.int32, copy=False)
        copy_stretches(ids, words.offsets[:-1], grid, lines[is_used] * limits.words, words.lengths)
        context = grid[:size].reshape(-1, limits.turns, limits.words)
        arrays = (context, lengths[:, :-1], turns, grid[size:], lengths[:, -1], batch["label"])
        return dict(zip(self._names, arrays, strict=True)) | {"group": batch["group"]}

    def _grid_columns(self, raw: bool) -> list[Column]:
        turns, words, *_ = self._limits
        shapes = [(turns, words), (turns,), (), (words,), (), ()]
        grid = [
            Column(name, shape=shape, raw=raw and bool(shape)) for name, shape in zip(self._names, shapes, strict=True)
        ]
        return [*grid, Column("group", "int64")]

    def describe_batch(self, batch: Batch) -> Measures:
        _, context_lengths, turns, _, response_lengths, labels = (batch[name] for name in self._names)
        lengths = {
            "turns of a context": (turns, self._limits.turns),
            "words of a turn": (context_lengths[context_lengths > 0], self._limits.words),
            "words of a response": (response_lengths, self._limits.words),
        }
        return Measures(lengths, {"label": (labels, ("false", "true"))})

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        *_, response_lengths, labels = (batch[name] for name in self._names)
        return {"response": response_rules(response_lengths, labels, batch["group"])}

    @cached_property
    def _vectors(self) -> Vectors | None:
        return None if self.vectors is None else Vectors(os.fspath(self.vectors))

    @cached_property
    def _words(self) -> Vocabulary:
        if self._vectors is not None:
            return Vocabulary(self._vectors.words)
        if isinstance(self.vocabulary, str | os.PathLike):
            return Vocabulary(read_word_list(os.fspath(self.vocabulary)))
        return Vocabulary(self.vocabulary or ())

    def idle_settings(self) -> dict[str, str]:
        if "word_ids" in self.input_split.features:
            return {"min_count": "the rows are already word ids"}
        is_given = self.vectors is not None or isinstance(self.vocabulary, str | os.PathLike)
        return {"min_count": "the words are given, and not counted"} if is_given else {}

    def resources(self) -> dict[str, Resource]:
        given = [name for name in ("vectors", "vocabulary") if getattr(self, name) is not None]
        return {name: _WordsResource(self._words, self._vectors) for name in given}

    @classmethod
    def from_manifest(cls, settings: dict[str, Any], local_copy: Callable[[str], str]) -> Self:
        words = None
        if settings["vectors"] or settings["vocabulary"]:
            lines = Path(local_copy(VOCABULARY_FILE)).read_bytes().decode(errors="replace")
            words = tuple(lines.split("\n")[len(RESERVED) : -1])
        settings = settings | {"vectors": None, "vocabulary": words}
        return cls(**settings)
