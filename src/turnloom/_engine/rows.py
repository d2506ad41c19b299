"""Encoded splits in an order: the model inputs at any positions. Every destination reads these."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch, features_of, gathered, longest, to_table
from turnloom._core.counts import Counts, skipped
from turnloom._core.draws import key_of
from turnloom._core.ragged import Array, numbers, run_starts
from turnloom._core.threads import map_ahead
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.mixture import SOURCE_INDEX, MixtureShares
from turnloom._engine.order import (
    Chained,
    Interleaved,
    Order,
    Passes,
    Sequential,
    Shuffled,
    ShuffledUnits,
    in_file_order,
    units_together,
)

_MEASURING_ROWS = 512


class OrderedRows:
    """The order's sources are indices into `sources`, which all have the same output columns."""

    def __init__(self, sources: Sequence[EncodedSplit], order: Order, mixing: MixtureShares | None = None) -> None:
        self.sources, self.order, self.mixing = sources, order, mixing
        self.columns = [*sources[0].columns, *([SOURCE_INDEX] if mixing else [])]

    @classmethod
    def stored(
        cls, sources: Sequence[EncodedSplit], mixing: MixtureShares | None = None, salt: object = None
    ) -> "OrderedRows":
        """As `prepare` and `build` give them."""
        recipe = sources[0].recipe
        return cls.of_epochs(sources, mixing, range(recipe.copies_per_row), recipe.shuffle, salt)

    @classmethod
    def of_epochs(
        cls,
        sources: Sequence[EncodedSplit],
        mixing: MixtureShares | None,
        epochs: range,
        shuffle: bool,
        salt: object = None,
    ) -> "OrderedRows":
        """Of one source, an epoch is one copy."""
        if mixing is None:
            return cls(sources, _order_of(sources[0], epochs, shuffle, salt))
        return cls(sources, Chained([_mixed(sources, mixing, epoch, shuffle) for epoch in epochs]), mixing)

    def __len__(self) -> int:
        return len(self.order)

    def assemble(self, positions: Array) -> tuple[Batch, list[Counts]]:
        """The rows, each from its own source's pool, and what each source counted."""
        sources, rows, copies = self.order.at(positions)
        counts = [Counts() for _ in self.sources]

        def of_source(source: int, indices: Array) -> Batch:
            batch, counts[source] = self.sources[source].assemble(rows[indices], copies[indices])
            return batch

        batch = gathered(self.sources[0].columns, sources, of_source)
        if self.mixing:
            batch[SOURCE_INDEX.name] = np.array(self.mixing.indices, SOURCE_INDEX.dtype)[sources]
        return batch, counts

    def __call__(self, batch: pa.Table) -> pa.Table:
        """As a batched function of a column `position`."""
        return self.table(numbers(batch["position"]))

    def table(self, positions: Array) -> pa.Table:
        return to_table(self.columns, self.assemble(positions)[0], features_of(self.columns).arrow_schema)

    def units(self, positions: Array) -> Array:
        """A number for each row, equal for neighbours of one unit."""
        sources, rows, _ = self.order.at(positions)
        units = sources.copy()
        for source, encoded in enumerate(self.sources):
            if (unit_of := encoded.units) is not None:
                units[sources == source] += unit_of[rows[sources == source]] * len(self.sources)
        return units

    def shares(self) -> list[int]:
        """How many of these rows each source gives."""
        if self.mixing is None or not len(self):
            return [len(self)] * len(self.sources)
        shares = self.mixing.shares([len(source) for source in self.sources])
        return [share * len(self) // sum(shares) for share in shares]

    def encoding_counts(self) -> list[Counts]:
        """What each cached source lost before its rows are assembled."""
        counts = [source.counts for source in self.sources]
        for own, source, share in zip(counts, self.sources, self.shares(), strict=True):
            own[skipped("left out by the mixture's weights")] = max(len(source) - share, 0)
        return counts

    def runs(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        """The positions from `start` to `stop`, `size` at a time."""
        stop = len(self) if stop is None else stop
        return (np.arange(at, min(at + size, stop)) for at in range(start, stop, size))

    def widths(self, threads: int = 1) -> dict[str, int]:
        """The longest of each ragged dimension, which padding needs before the first row is written."""
        declared = [source.widths() for source in self.sources]
        measured = map_ahead(self._longest, self.runs(_MEASURING_ROWS), threads)
        widths = Counter[str]()
        for found in measured if None in declared else declared:
            widths |= Counter(found)
        return {column.width_name: widths[column.width_name] for column in self.columns if column.width_name}

    def _longest(self, positions: Array) -> dict[str, int]:
        return longest(self.columns, self.assemble(positions)[0])


def _order_of(encoded: EncodedSplit, copies: range, shuffle: bool, salt: object) -> Order:
    order = Sequential(len(encoded), copies)
    if not shuffle:
        return order
    key, units = key_of(encoded.seed, "order", copies.start, salt), encoded.units
    if units is None:
        return Shuffled(order, key)
    return ShuffledUnits(order, key, (run_starts(units) + len(encoded) * np.arange(len(copies))[:, None]).ravel())


def _mixed(sources: Sequence[EncodedSplit], mixing: MixtureShares, epoch: int, shuffle: bool) -> Order:
    """Each source goes on where the epoch before left it. Whenever it starts again, its rows are a new copy."""

    def part(source: int, size: int, share: int) -> Order:
        # A source that gives only some of its rows gives a sample, also where nothing is shuffled.
        is_sampled = bool(share and share % size)

        def order_of_copy(copy: int) -> Order:
            return _order_of(sources[source], range(copy, copy + 1), shuffle or is_sampled, ("source", source))

        order = Passes(source, size, order_of_copy, range(epoch * share, (epoch + 1) * share))
        return in_file_order(order) if is_sampled and not shuffle else order

    sizes = [len(encoded) for encoded in sources]
    parts = list(map(part, range(len(sizes)), sizes, mixing.shares(sizes)))
    if mixing.is_whole and not shuffle:
        return Chained(parts)
    if sources[0].recipe.unit_column is None:
        return Interleaved(parts)
    return units_together(Interleaved(parts), [encoded.units for encoded in sources])
