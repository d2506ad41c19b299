"""A recipe: a batched function from text rows to model inputs, and what the engine asks of it."""

import dataclasses
import importlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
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

SOURCE_ROW = "source_row"

Row: TypeAlias = Mapping[str, Any]
SideFiles: TypeAlias = dict[str, Callable[[IO[bytes]], object]]


@dataclass(frozen=True)
class SplitInfo:
    """What a recipe may know of the split that it runs on."""

    name: str = "train"
    features: datasets.Features = dataclasses.field(default_factory=datasets.Features)
    labelled: bool = True
    has_zero_labels: bool = False
    is_scored: bool = False  # a model is evaluated on it, and not trained
    is_one_batch: bool = False  # `encode` gets the whole pool at once, as under `map` without `bind`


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
    """A batched function from text rows to model inputs, with frozen settings.

    A subclass is a frozen dataclass whose fields are its settings. It sets `name` and `needs`, and implements
    `columns` and `encode`, and `assemble` if it makes random choices. Both steps run on several threads at once.
    Either may return extra columns of counts, named by the toolkit's `truncated`, `changed` or `counted`, whose sums
    go into the manifest.

    Args:
        seed: Fixes every random choice.
        shuffle: Shuffle the rows of the output.
        keep_columns: Source columns to carry to every row that is made from theirs.
        input_split: The `name` and `features` of the split that the recipe runs on, whether it is `labelled`, and
            whether it `is_scored` rather than trained on. The engine sets it, on a copy.

    Attributes:
        name: For the manifest and for messages.
        needs: The source columns that `encode` must be given.
        uses: Those that it is given where they exist.
        keyed_by: The encoded columns whose content keys a row's draws, where they exist. With None all do, so that
            adding one changes every draw.
        unit_column: An encoded column whose runs of equal values a shuffle keeps together.
        unit_output: The output column that holds the same, if it has another name.
        window_rows: Source rows for each call of `encode`, and in each chunk of an uncached stream.
        holds_gil: `encode` is mostly Python, so that a split is encoded on one thread, since more would only cost time.
        assumes_reply: It takes each row's last turn for a reply, so that unlinked rows get a warning.
        reads_eou: It wants the `__eou__` marks of Ubuntu V2, which are otherwise taken out.
        default_corpus: What the command reads without `--corpus`.
        corpus_options: What the command passes to a corpus that has these options, unless flags say otherwise.

    Example:
        @dataclass(frozen=True, kw_only=True)
        class TurnCount(turnloom.Recipe):
            name, needs = "turn-count", ("utterances",)

            def columns(self):
                return [turnloom.Column("turns")]

            def encode(self, batch):
                return {"turns": [len(turns) for turns in batch["utterances"].to_pylist()]}
    """

    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]]
    uses: ClassVar[tuple[str, ...]] = ()
    keyed_by: ClassVar[tuple[str, ...] | None] = None
    unit_column: ClassVar[str | None] = None
    unit_output: ClassVar[str | None] = None
    window_rows: ClassVar[int] = 2048
    holds_gil: ClassVar[bool] = False
    default_corpus: ClassVar[str] = "ubuntu-irc"
    corpus_options: ClassVar[Mapping[str, Any]] = {}

    seed: int = option(12345, "Fixes every random choice.")
    shuffle: bool = option(False, "Shuffle the rows of the output.")
    keep_columns: tuple[str, ...] = option((), "Source columns to carry to every row that is made from theirs.")
    input_split: SplitInfo = dataclasses.field(
        default_factory=SplitInfo, repr=False, compare=False, metadata={"note": "What the engine knows of the split."}
    )

    def __post_init__(self) -> None:
        check_options(self)

    def __call__(self, batch: Any, indices: Sequence[int] | None = None) -> Any:
        """Make one copy of each row of a batch, with negatives from that batch.

        Args:
            batch: As `map(batched=True)` or `with_transform` passes it.
            indices: As `with_indices=True` passes them. They tell equal rows apart, whose ids are otherwise equal.

        Example:
            rows = talks.map(turnloom.MpcBert(), batched=True, remove_columns=talks.column_names)
        """
        return _mapping().of_batch(self, batch, indices)

    def bind(self, data: datasets.Dataset, *, cache_dir: Any = None) -> Callable[..., Any]:
        """Encode a whole split, and return the batched function that gives the rows of `prepare`'s first copy.

        Args:
            data: The split that the function will be mapped over. Negatives come from all of it.
            cache_dir: As for `prepare`.

        Example:
            rows = talks.map(recipe.bind(talks), batched=True, with_indices=True, remove_columns=talks.column_names)
        """
        return _mapping().BoundRecipe(self, data, cache_dir)  # type: ignore[no-any-return]

    def collator(self, pad_to_multiple_of: int | None = None) -> Callable[[Sequence[Row]], dict[str, Any]]:
        """Return the function that pads this recipe's rows to a batch's longest, as torch tensors.

        Args:
            pad_to_multiple_of: Round each width up to a multiple of this.

        Example:
            loader = torch.utils.data.DataLoader(rows, batch_size=32, collate_fn=recipe.collator())
        """
        return _mapping().Collator(self, pad_to_multiple_of)  # type: ignore[no-any-return]

    @property
    def assumes_reply(self) -> bool:
        return False

    @property
    def reads_eou(self) -> bool:
        return True

    def columns(self) -> Sequence[Column]:
        """Declare the output columns, in order."""
        raise NotImplementedError

    def encode(self, batch: pa.Table) -> Any:
        """Tokenize, into a table or a dict of lists. That is cached, so each row may depend only on its own source.

        `assemble` may not add or drop rows. This drops one by flagging it in a column named by the toolkit's `skipped`.
        Where it makes several rows of one, `source_row` gives each its source's `index`.

        Args:
            batch: The columns of `needs` and `uses`, and `index`, each row's number in its split.
        """
        raise NotImplementedError

    def combine(self, encoded: pa.Table, counts: Counter[str]) -> Iterable[pa.Table]:
        """Make rows of several encoded ones, such as pairs. They take the place of those, in any number of tables.

        Build them with `encoded.take`, so that `source_row` and the kept columns come along.

        Args:
            encoded: As for `make_pool`.
            counts: Add what is left out, under the names of the toolkit's `skipped` and `counted`.
        """
        return [encoded]

    def assemble(self, batch: pa.Table, pool: Any, draws: Draws) -> Batch:
        """Lay out, mask and sample: one row out for each row in, as lists or arrays by column name.

        By default the encoded columns are the output.

        Args:
            batch: Encoded rows, in any order.
            pool: What `make_pool` returned.
            draws: The only source of randomness.
        """
        return dict(zip(batch.column_names, batch.columns, strict=True))

    def make_pool(self, encoded: pa.Table) -> Any:
        """Prepare what negatives are drawn from. By default that is the table itself.

        Args:
            encoded: All encoded rows of the split, or of the chunk in an uncached stream.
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

    def baselines(self, batch: Batch) -> dict[str, Rules]:
        """By task, the guesses of rules that read no text, for `check`. By default, the commonest label."""
        labels = self.describe_batch(batch).labels
        return {title: class_rules(np.asarray(values)) for title, (values, names) in labels.items() if names}

    def idle_settings(self) -> dict[str, str]:
        """Name the settings that can have no effect on `input_split`, each with the reason."""
        return {}

    def notices(self) -> list[str]:
        """Say what else a user should hear of before the split is run, such as a column that is not used."""
        return []

    def row_lengths(self, encoded: pa.Table) -> dict[str, Array] | None:
        """Give each row's length in each ragged dimension. With None, a build assembles the rows to find out."""
        return None

    @property
    def pack_length(self) -> int | None:
        """Join rows end to end, up to this length in the first column. All must be ragged, with `row_lengths`."""
        return None

    @property
    def packs_trees(self) -> bool:
        """Whether a packed row's `position_ids` are depths in a tree, so that a model needs the mask of ancestors."""
        return False

    def resources(self) -> dict[str, Resource]:
        """Load what the settings name, such as a tokenizer. Each is hashed by content, and saved with an output."""
        return {}

    @classmethod
    def from_manifest(cls, settings: dict[str, Any], local_copy: Callable[[str], str]) -> Self:
        """Make the recipe of a finished output, to describe its rows. `local_copy` fetches a file of the output."""
        return cls(**settings)

    def __getstate__(self) -> dict[str, Any]:
        """`Dataset.map` names its cache by this, which must therefore change with the code and the named files."""
        return {name: value for name, value in vars(self).items() if name != "_from_calls"} | {
            "_made_of": _mapping().made_of(self)
        }

    @cached_property
    def _from_calls(self) -> dict[str, Any]:
        """What calls on batches have left: a copy of this recipe for each kind of batch, and the warnings given."""
        return {}


def setting_fields(recipe: Recipe | type[Recipe]) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(recipe) if field.name != "input_split"]


def _mapping() -> Any:
    """The engine stands above this module, and a recipe is only its front."""
    return importlib.import_module("turnloom._engine.mapping")
