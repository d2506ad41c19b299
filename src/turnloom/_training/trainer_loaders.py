"""A stream as the loader that `transformers.Trainer` expects."""

from collections.abc import Collection, Iterator

import torch
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.state import GradientState

from turnloom._training.stream import Stream


class Loader:
    """It has no `set_epoch`. Where a stream has no length, Trainer's count of epochs starts again on resuming."""

    def __init__(self, stream: Stream, columns: Collection[str]) -> None:
        self.stream, self.batch_size, self._columns = stream, stream.batch_size, columns

    @property
    def dataset(self) -> range | None:
        """Trainer reports its length as the number of examples."""
        rows = self.stream.num_rows
        return None if rows is None else range(rows)

    def __len__(self) -> int:
        return len(self.stream)


class TrainingLoader(Loader):
    def __init__(self, stream: Stream, columns: Collection[str]) -> None:
        super().__init__(stream, columns)
        self._last_epoch: int | None = None

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        if self._last_epoch is not None:  # a callback may have ended that epoch after one batch
            self.stream.set_epoch(self._last_epoch + 1)
        for _ in range(2):  # a state from an epoch's very end leaves nothing of it
            self._last_epoch, is_empty = self.stream.epoch, True
            for batch, _, _ in self.stream.steps():
                is_empty = False
                yield {name: batch[name] for name in self._columns}
            if not is_empty:
                return


class EvaluationLoader(Loader, DataLoaderStateMixin):  # type: ignore[misc]
    """Every pass has the same masks and negatives, and counts each row once.

    As accelerate's own loaders do, it fills the last batches up with repeats, and says how many rows are real.
    """

    def __init__(self, stream: Stream, columns: Collection[str], in_order: bool = False) -> None:
        super().__init__(stream.for_evaluation(in_order), columns)
        self.gradient_state = GradientState()

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        ranks = self.stream.world_size
        self.stream.set_epoch(0)
        self.begin()
        try:
            for batch, rows, is_last in self.stream.steps():
                self.end_of_dataloader, self.remainder = is_last, rows % (self.batch_size * ranks)
                fills = self.remainder and ranks > 1
                yield {
                    name: _repeated(batch[name], self.batch_size) if fills else batch[name] for name in self._columns
                }
        finally:
            self.end()


def _repeated(rows: torch.Tensor, size: int) -> torch.Tensor:
    return rows[torch.arange(size) % len(rows)]
