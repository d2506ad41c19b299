"""`turnloom.Stream`: epochs, and the state of a pass."""

import copy
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from turnloom._core.columns import are_text, batch_columns, model_dtype
from turnloom._core.options import check_count
from turnloom._core.packed import MASK_GUARD, ancestor_mask
from turnloom._core.recipe import Recipe
from turnloom._engine.padding import Padding
from turnloom._io.storage import PathLike
from turnloom._training.batches import Batches, Made
from turnloom._training.callers import check_caller, is_read_ahead, unannounced_epoch
from turnloom._training.feeds import Feed
from turnloom._training.ranks import Ranks
from turnloom._training.states import identity_of, resumed
from turnloom._training.steps import Position, Run, Slicing
from turnloom.errors import StateError

_log = logging.getLogger("turnloom")


class _Runs:
    """The sampler. It runs in the training process and each run names its epoch, so no worker holds any state."""

    def __init__(self, feed: Feed, slicing: Slicing) -> None:
        self.feed, self.slicing, self.epoch, self.start = feed, slicing, 0, Position()

    def __iter__(self) -> Iterator[Run]:
        return self.slicing.runs(self.feed, self.epoch, self.start)


def _unchanged(batch: Any) -> Any:
    """Workers send narrow NumPy arrays down a pipe: a shared-memory file for each of 38 tensors costs more."""
    return batch


class Stream:
    """What `turnloom.stream` returns. Each pass is the next epoch, unless it was only a look at the first batch.

    Example:
        saved = batches.state_dict()  # with the model's checkpoint
        batches.load_state_dict(saved)  # in the next run, before the first pass
    """

    def __init__(self, feed: Feed, ranks: Ranks, workers: dict[str, Any] | None, padding: Padding) -> None:
        self._feed, self._ranks, self._workers, self._padding = feed, ranks, workers, padding
        self._epoch, self._position = 0, Position()  # of the last batch that was handed out
        self._start: Position | None = Position()  # where the next pass starts, or None if in the next epoch
        self._has_restarted = False
        self._for_scoring: dict[bool, Stream] = {}
        self._grouped_for: int | None = None  # the global batch size of a loaded state that counts grouped batches
        self._runs = _Runs(feed, ranks.single_rank)
        self._loader: Iterable[list[Made]] | None = None
        _declare_iterable()

    @property
    def epoch(self) -> int:
        """The epoch of the pass that is under way, or else of the next one."""
        return self._epoch

    @property
    def column_names(self) -> list[str]:
        """Those of a batch, less the mask of packed rows."""
        return [column.name for column in batch_columns(self._feed.columns)]

    @property
    def recipe(self) -> Recipe | None:
        """That which makes the rows. None for a finished output."""
        return self._feed.recipe

    @property
    def num_rows(self) -> int | None:
        """In an epoch, over all ranks. None for an `IterableDataset`."""
        return self._feed.rows

    @property
    def batch_size(self) -> int:
        """Of one rank."""
        return self._ranks.single_rank.batch_size

    @property
    def world_size(self) -> int:
        """The ranks that share the rows."""
        return self._ranks.slicing().world_size

    @property
    def drop_last(self) -> bool:
        """Whether an epoch's last rows are left out where they fill no batch."""
        return self._ranks.single_rank.drop_last

    @property
    def is_text(self) -> bool:
        """Whether a batch holds lists of texts or messages, and no tensors for a model."""
        return are_text(self._feed.columns)

    @property
    def is_packed(self) -> bool:
        """Whether a row holds several conversations."""
        return self._feed.is_packed

    @property
    def has_trees(self) -> bool:
        """Whether the conversations of a row share their prefixes, so that `position_ids` are depths in a tree."""
        return self._feed.has_trees

    @property
    def has_restarted(self) -> bool:
        """Whether the last state that was loaded starts its epoch again, since its place could not be trusted."""
        return self._has_restarted

    @property
    def batch_sampler(self) -> Any:
        """For Lightning, which announces each epoch by calling `batch_sampler.sampler.set_epoch`."""
        return SimpleNamespace(sampler=SimpleNamespace(set_epoch=self._reach))

    def save_tokenizer(self, folder: PathLike) -> None:
        """Write the files of the rows' tokenizer, or of their vocabulary, into a folder such as a model's."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, write in self._feed.side_files().items():
            with Path(folder, Path(path).name).open("wb") as file:
                write(file)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A state that was loaded for this same epoch still holds."""
        check_count("epoch", epoch, minimum=0)
        if epoch != self._epoch:
            self._epoch, self._position, self._start = int(epoch), Position(), Position()
        elif self._start is None:
            self._start = Position()

    def __len__(self) -> int:
        """Batches in a whole epoch, the same on every rank."""
        if self._feed.rows is None:
            raise TypeError("A stream over an IterableDataset has no known length.")
        return self._ranks.slicing().count(self._feed.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch, _, _ in self.steps():
            if self._feed.is_packed:
                batch[MASK_GUARD.name] = ancestor_mask(batch["position_ids"])
            yield batch

    def state_dict(self) -> dict[str, Any]:
        """Small JSON that says which batches have been handed out. It is the same on every rank."""
        position = self._position._asdict()
        if position.pop("grouped"):
            position |= {"grouped": self._position.grouped, "global_batch_size": self._grouped_for}
        return {**copy.deepcopy(self._identity), "epoch": self._epoch, **position}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on where the state was taken."""
        epoch, position, restart = resumed(state, self._identity, self._feed, self._ranks.single_rank)
        self._check_grouping(position, state.get("global_batch_size"))
        if restart:
            _log.warning("Epoch %d starts again, so that no row is lost: %s.", epoch, restart)
        self._epoch, self._position, self._start, self._has_restarted = epoch, position, position, bool(restart)

    def for_evaluation(self, in_order: bool = False) -> "Stream":
        """Return these rows as a model is scored on them, in a stream with an epoch of its own.

        Args:
            in_order: Give the rows in their own order, as predictions need.
        """
        if in_order not in self._for_scoring:
            feed, ranks = self._feed.for_scoring(in_order), self._ranks.for_scoring(in_order)
            self._for_scoring[in_order] = Stream(feed, ranks, self._workers, self._padding)
        return self._for_scoring[in_order]

    def _reach(self, epoch: int) -> None:
        """A new trainer counts from 0, which must not undo a state or an epoch that the user has set."""
        if epoch >= self._epoch:
            self.set_epoch(epoch)

    def steps(self) -> Iterator[tuple[dict[str, Any], int, bool]]:
        """Make a pass for a trainer: each batch of `column_names`, its rows on all ranks, and whether it is last."""
        import torch

        check_caller(self._ranks.slicing().world_size)
        lags = is_read_ahead()
        epoch = self._begin_pass()
        dtypes = {column.name: model_dtype(column) for column in self._feed.columns}
        before = self._position
        for number, made in enumerate(itertools.chain.from_iterable(self._made_runs())):
            self._position, before = before if lags else made.after, made.after
            # A single batch is often taken just to look at it.
            if number or made.is_last:
                self._start = None
            batch = {
                name: values if isinstance(values, list) else torch.from_numpy(values.astype(dtypes[name]))
                for name, values in made.arrays.items()
            }
            yield batch, made.rows, made.is_last
        self.set_epoch(epoch + 1)

    def _begin_pass(self) -> int:
        if self._start in (None, Position()) and (epoch := unannounced_epoch()) is not None:
            self._reach(epoch)
        if self._start is None:
            self.set_epoch(self._epoch + 1)
        self._position = self._start or Position()
        self._check_grouping(self._position, self._grouped_for)
        self._runs.slicing, self._runs.epoch, self._runs.start = self._ranks.slicing(), self._epoch, self._position
        return self._epoch

    def _made_runs(self) -> Iterable[list[Made]]:
        import torch

        if not self._workers:
            return map(Batches(self._feed, self._padding).__getitem__, self._runs)
        if self._loader is None:
            self._loader = torch.utils.data.DataLoader(
                Batches(self._feed.for_workers(), self._padding),  # type: ignore[arg-type]
                sampler=self._runs,
                batch_size=None,
                collate_fn=_unchanged,
                generator=torch.Generator(),  # or starting an epoch would draw from the model's random numbers
                **self._workers,
            )
        return self._loader

    def _check_grouping(self, position: Position, saved_size: object) -> None:
        """Batches of another size would group other rows, and so lose some and repeat others."""
        size = self._ranks.slicing().global_size if self._ranks.single_rank.groups else None
        if position.grouped and saved_size != size:
            raise StateError(
                f"This state is in the middle of rows that were grouped into global batches of {saved_size}, and "
                f"batch_size times the number of ranks is now {size}. Make it {saved_size} again."
            )
        self._grouped_for = size

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return identity_of(self._feed, self._ranks.single_rank)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loader": None, "_for_scoring": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _declare_iterable()


def _declare_iterable() -> None:
    """For `DataLoader`. As a base class, it would make `import turnloom` import torch."""
    from torch.utils.data import IterableDataset

    IterableDataset.register(Stream)
