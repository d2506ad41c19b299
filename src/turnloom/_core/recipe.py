"""The contract between a recipe and the functions that run it."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, ClassVar, Protocol, Self, TypeAlias

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.baselines import Rules, class_rules
from turnloom._core.columns import Batch, Column
from turnloom._core.description import Description, Measures
from turnloom._core.draws import Draws
from turnloom._core.options import check_options, option
from turnloom._core.ragged import Array

Row: TypeAlias = Mapping[str, Any]
SideFiles: TypeAlias = dict[str, Callable[[IO[bytes]], object]]


@dataclass(frozen=True)
class InputSplit:
    """What a recipe may know of the split that it runs on."""

    name: str = "train"
    features: datasets.Features = dataclasses.field(default_factory=datasets.Features)
    labelled: bool = True
    has_zero_labels: bool = False
    is_scored: bool = False  # a model is evaluated on it, and not trained


class Resource(Protocol):
    """What a setting names and a recipe loads, such as a tokenizer. It counts by its content, and not by its name."""

    @property
    def entry(self) -> dict[str, Any]:
        """Stands for the setting in the manifest and in cache keys."""

    @property
    def lasting_digest(self) -> str:
        """Stands for it in a stream's state, which must outlast upgrades of libraries."""

    def side_files(self) -> SideFiles:
        """What is saved beside the data: a writer for each path."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A frozen set of settings, and the steps that turn text rows into model inputs.

    A subclass is a frozen dataclass whose fields are its settings. It sets `name` and `needs`, and implements
    `columns`, `encode` and `assemble`. Both steps run on several threads at once. Either may return extra columns of
    counts, named by the toolkit's `truncated`, `changed` or `counted`, whose sums go into the manifest.

    Args:
        seed: Fixes every random choice.
        shuffle: Shuffle the rows of the output.

    Attributes:
        name: For the manifest and for messages.
        needs: The source columns that `encode` must be given.
        uses: Those that it is given where they exist.
        keyed_by: The encoded columns whose content keys a row's draws, where they exist. With None all do, so that
            adding one changes every draw.
        unit_column: An encoded column whose runs of equal values a shuffle keeps together.
        window_rows: Source rows for each call of `encode`, and in each window of an uncached stream.
        default_corpus: What the command reads without `--corpus`.
        input_split: The `name` and `features` of the split that the recipe runs on, whether it is `labelled`, and
            whether it `is_scored` rather than trained on.

    Example:
        @dataclass(frozen=True, kw_only=True)
        class TurnCount(turnloom.Recipe):
            name, needs = "turn-count", ("utterances",)

            def columns(self):
                return [turnloom.Column("turns")]

            def encode(self, batch):
                return pa.table({"turns": pc.list_value_length(batch["utterances"])})

            def assemble(self, batch, pool, draws):
                return {"turns": batch["turns"]}
    """

    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]]
    uses: ClassVar[tuple[str, ...]] = ()
    keyed_by: ClassVar[tuple[str, ...] | None] = None
    unit_column: ClassVar[str | None] = None
    window_rows: ClassVar[int] = 2048
    default_corpus: ClassVar[str] = "ubuntu-irc"
    input_split = InputSplit()  # the pipeline runs a copy of the recipe that has the real one

    seed: int = option(12345, "Fixes every random choice.")
    shuffle: bool = option(False, "Shuffle the rows of the output.")

    def __post_init__(self) -> None:
        check_options(self)

    def columns(self) -> Sequence[Column]:
        """Declare the output columns, in order."""
        raise NotImplementedError

    def encode(self, batch: pa.Table) -> pa.Table:
        """Tokenize. The result is cached, so it may depend only on the settings and on each row by itself.

        Only this step may add or drop rows. It drops one by flagging it in a column named by the toolkit's `skipped`.

        Args:
            batch: The columns of `needs` and `uses`, and `index`, each row's number in its split.
        """
        raise NotImplementedError

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        """Lay out, mask and sample: one row out for each row in, as NumPy, Arrow or `Ragged` arrays by column name.

        Args:
            batch: Encoded rows, in any order.
            pool: What `make_pool` returned.
            draws: The only source of randomness.
        """
        raise NotImplementedError

    def make_pool(self, encoded: pa.Table) -> Any:
        """Prepare what negatives are drawn from. By default that is the table itself.

        Args:
            encoded: All encoded rows of the split, or of the window in an uncached stream.
        """
        return encoded

    @property
    def copies_per_row(self) -> int:
        """How often `prepare` and `build` write each encoded row, each time with other draws."""
        return 1

    def missing_columns(self, columns: Collection[str]) -> list[str]:
        """Name what a dataset with these columns lacks. Override it where `needs` cannot say that."""
        return [name for name in self.needs if name not in columns]

    def needs_fit(self) -> bool:
        """Whether `fit` must run first."""
        return False

    def fit(self, train: datasets.Dataset | datasets.IterableDataset) -> Self:
        """Return this recipe with what it learns from the training split filled in."""
        return self

    def describe(self, row: Row, encoded: Row | None = None) -> Description:
        """Put one output row in words, for `turnloom show`.

        Args:
            row: Its values, as Python lists.
            encoded: The row that it was assembled from, where that is known.
        """
        return Description({name: str(values) for name, values in row.items()})

    def describe_batch(self, batch: Batch) -> Measures:
        """Give the lengths and labels of assembled rows, for the charts of `turnloom show --html`."""
        return Measures()

    def describe_labels(self) -> Sequence[str] | None:
        """Name the labels in order, for the manifest."""
        return None

    # For turnloom's own bases and recipes.

    def _resources(self) -> dict[str, Resource]:
        """By the name of their setting."""
        return {}

    def _idle_settings(self) -> dict[str, str]:
        """The settings that can have no effect on this split, each with the reason."""
        return {}

    def _notices(self) -> list[str]:
        """What else a user should hear of before this split is run, such as a column that is not used."""
        return []

    def _rules(self, batch: Batch) -> dict[str, Rules]:
        """By name, what a model must predict in these assembled rows, with the guesses of rules that read no text."""
        labels = self.describe_batch(batch).labels
        return {title: class_rules(np.asarray(values)) for title, (values, names) in labels.items() if names}

    @property
    def _takes_last_turn_for_reply(self) -> bool:
        """So that rows which end in an unlinked message deserve a warning."""
        return False

    def _lengths(self, encoded: pa.Table) -> dict[str, Array] | None:
        """How long each row will be in each ragged dimension. With None, rows are assembled to find out."""
        return None

    @property
    def _packs_to(self) -> int | None:
        """Join rows end to end, up to this length in the first column. All columns must be ragged, with `_lengths`."""
        return None

    @property
    def _unit_output(self) -> str | None:
        """The output column that holds what `unit_column` does, if there is one of this name."""
        return self.unit_column

    @classmethod
    def _restored(cls, settings: dict[str, Any], local_copy: Callable[[str], str]) -> Self:
        """The recipe of a finished output, good for describing its rows. `local_copy` fetches a side file."""
        return cls(**settings)
