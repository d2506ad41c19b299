"""The token rows of one split, and the model inputs of any of them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnloom._core.columns import Batch, Column, conform
from turnloom._core.counts import Counts, kind_of
from turnloom._core.draws import Draws
from turnloom._core.ragged import Array, Ragged, numbers, one_chunk
from turnloom._core.recipe import SOURCE_ROW, Recipe, Row
from turnloom._engine.kept import KEPT, output_columns
from turnloom._engine.packing import packs_of

COUNTS_KEY = b"counts"  # in the metadata of a cached file
_MEASURED_ROWS = 1 << 16


class Assembled(NamedTuple):
    batch: Batch
    counts: Counts


class EncodedSplit:
    """A whole split from the cache at `path`, or with no path one chunk of a stream. `seed` replaces the recipe's.

    Making one makes its pool, and so refuses rows that the recipe cannot use.
    """

    def __init__(self, recipe: Recipe, table: pa.Table, seed: int | None = None, path: Path | None = None) -> None:
        self.recipe, self.table, self.path = recipe, table, path
        self.seed = recipe.seed if seed is None else seed
        self.columns: Sequence[Column] = output_columns(recipe)
        self._pool = recipe.make_pool(table) if len(table) else None
        self._packs = packs_of(recipe, table)
        self._keyed_by = _key_columns(recipe, table)
        self._lists = {
            field.name: Ragged.from_arrow(table[field.name])
            for field in table.schema
            if field.type == pa.large_list(pa.int32()) and not field.name.startswith(KEPT)
        }

    @classmethod
    def open(cls, recipe: Recipe, path: Path, seed: int | None = None) -> "EncodedSplit":
        """The file is mapped. Its pages leave memory when the object does."""
        return cls(recipe, read_cached(path), seed, path)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None:
            return EncodedSplit, (self.recipe, self.table, self.seed)
        return EncodedSplit.open, (self.recipe, self.path, self.seed)

    def __len__(self) -> int:
        """Output rows. They are the encoded ones, unless the recipe packs those."""
        return len(self.table if self._packs is None else self._packs)

    @property
    def counts(self) -> Counts:
        """What `encode` counted, for a cached split."""
        return Counts(json.loads(self.table.schema.metadata[COUNTS_KEY]))

    @property
    def units(self) -> Array | None:
        name = self.recipe.unit_column
        return numbers(self.table[name]) if name and len(self) else None

    def widths(self) -> dict[str, int] | None:
        """The longest of each ragged dimension, or None if the rows must be assembled to find out."""
        widths = {column.width_name: 0 for column in self.columns if column.width_name}
        size = _MEASURED_ROWS if self._packs is None else len(self.table)
        for start in range(0, len(self.table) if widths else 0, size):
            lengths = self.recipe.row_lengths(self.table.slice(start, size)) if _declares_lengths(self.recipe) else None
            if lengths is None:
                return None
            if self._packs is not None:
                lengths = {name: self._packs.sums(lengths[name][self._packs.values]) for name in widths}
            widths = {name: max(width, int(lengths[name].max())) for name, width in widths.items()}
        return widths

    def first_token_rows(self) -> Array:
        """For each output row, the token row that it starts with."""
        return np.arange(len(self)) if self._packs is None else self._packs.head(1).values

    def token_row(self, row: int) -> Row | None:
        """The one that an output row is made from, unless that is a pack of several."""
        return self.table.slice(row, 1).to_pylist()[0] if self._packs is None else None

    def assemble(self, rows: Array, copies: Array) -> Assembled:
        if self._packs is None:
            return self._assemble(rows, copies)
        packs = self._packs.take(rows)
        batch, counts = self._assemble(packs.values, np.repeat(copies, packs.lengths))
        merged = {
            name: values.merge(packs.offsets) if isinstance(values, Ragged) else values[packs.offsets[:-1]]
            for name, values in batch.items()
        }
        return Assembled(merged, counts)

    def _assemble(self, rows: Array, copies: Array) -> Assembled:
        # A row's number in a chunk depends on where the chunk starts, so only a split's numbers key the draws.
        made = self.made(self._take(rows), copies, rows if self.path else None)
        counts = Counts({name: int(np.sum(np.asarray(values))) for name, values in made.items() if kind_of(name)})
        return Assembled(self.conformed(made, len(rows)), counts)

    def made(self, batch: pa.Table, copies: Array, rows: Array | None) -> Batch:
        """What the recipe makes of token rows with this split's pool, each row's counts included."""
        made = self.recipe.assemble(batch, self._pool, Draws(batch.select(self._keyed_by), self.seed, copies, rows))
        if isinstance(made, pa.Table):
            made = dict(zip(made.column_names, made.columns, strict=True))
        made = {**made, **{name: batch[KEPT + name] for name in self.recipe.keep_columns}}
        if missing := [column.name for column in self.columns if column.name not in made]:
            raise ValueError(f"{type(self.recipe).__name__}.assemble did not return {', '.join(missing)}.")
        return made

    def conformed(self, made: Batch, rows: int) -> Batch:
        return {column.name: conform(column, made[column.name], rows) for column in self.columns}

    def _take(self, rows: Array) -> pa.Table:
        if (np.diff(rows) == 1).all():
            return self.table.slice(rows[0], len(rows))
        return pa.table({name: self._taken(name, rows) for name in self.table.column_names})

    def _taken(self, name: str, rows: Array) -> pa.Array:
        """Arrow's own `take` goes through a list one value at a time."""
        column = self.table[name]
        if name in self._lists:
            return self._lists[name].take(rows).to_arrow()
        is_matrix = pa.types.is_fixed_size_list(column.type) and pa.types.is_integer(column.type.value_type)
        if is_matrix and not name.startswith(KEPT):
            matrix = numbers(one_chunk(column).flatten()).reshape(len(column), -1)
            return pa.FixedSizeListArray.from_arrays(matrix.take(rows, axis=0).ravel(), type=column.type)
        return column.take(rows)


def read_cached(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _declares_lengths(recipe: Recipe) -> bool:
    """A subclass with an `assemble` of its own may make other rows than its base has declared."""
    return "row_lengths" in next(
        vars(cls) for cls in type(recipe).__mro__ if {"row_lengths", "assemble"} & {*vars(cls)}
    )


def _key_columns(recipe: Recipe, table: pa.Table) -> list[str]:
    names = [name for name in table.column_names if name != SOURCE_ROW and not name.startswith(KEPT)]
    if recipe.keyed_by is None:
        return names
    found = [name for name in recipe.keyed_by if name in names]
    if len(table) and not found and recipe.keyed_by is vars(type(recipe)).get("keyed_by"):
        raise ValueError(f"{type(recipe).__name__}.keyed_by names none of the encoded {', '.join(names)}.")
    return found or names  # a subclass that encodes columns of its own, and declares none
