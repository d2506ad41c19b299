"""Checked access to source columns. A recipe may be given any dataset, and its kernels trust what passes here."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.json_columns import stored_schema
from turnloom._core.ragged import Array, Ragged, is_list, is_text, numbers, one_chunk, unnest
from turnloom.errors import InputError

Rows: TypeAlias = datasets.Dataset | datasets.IterableDataset

HEAD_ROWS = 256  # a stream is judged by its first rows


def unformatted(data: datasets.IterableDataset, decodes: bool = True) -> datasets.IterableDataset:
    plain = (data if decodes else data.decode(False)).with_format(None)
    plain.set_epoch(data.epoch)  # which the copy loses, and on which a shuffled stream's rows may depend
    return plain


def features_in(rows: Rows) -> datasets.Features:
    """A copy. A stream that declares none is judged by its first rows."""
    if rows.features:
        return datasets.Features(rows.features)
    head = list(itertools.islice(unformatted(rows), HEAD_ROWS))
    names = dict.fromkeys(name for row in head for name in row)
    return datasets.Features.from_arrow_schema(
        pa.table({name: [row.get(name) for row in head] for name in names}).schema
    )


def batches(data: Rows, columns: Sequence[str], size: int) -> Iterator[pa.Table]:
    if isinstance(data, datasets.Dataset):
        # After `select` or `filter`, each row comes as a chunk of its own.
        yield from (
            table.combine_chunks() for table in data.select_columns(list(columns)).with_format("arrow").iter(size)
        )
        return
    # In Arrow format a generator's stream makes a table of every row, which is far slower than this.
    features = datasets.Features({name: data.features[name] for name in columns}) if data.features else None
    schema = None if features is None else features.arrow_schema
    stored = schema and stored_schema(schema)
    for rows in unformatted(data, decodes=stored == schema).iter(size):  # decoding JSON would alter its numbers
        absent = [None] * len(next(iter(rows.values())))
        values = {name: rows.get(name, absent) for name in columns}
        if features is None or stored == schema:
            yield pa.Table.from_pydict(values, schema=schema)
        else:
            yield pa.Table.from_pydict(features.encode_batch(values), schema=stored).cast(schema)


def refuse(batch: pa.Table, rows: Array, problem: str) -> None:
    """Raise `InputError` for the first of some bad rows, with its file and line. With no rows, do nothing.

    Args:
        batch: As `encode` got it.
        rows: The numbers of the bad rows in the batch.
        problem: What is wrong with them.

    Example:
        refuse(batch, np.flatnonzero(turns.lengths == 0), "there are no turns")
    """
    if len(rows):
        raise InputError(f"{source_of(batch, int(rows[0]))}: {problem}. Fix or filter the row.")


def source_of(batch: pa.Table, row: int) -> str:
    """The file and line of a row, or else its number."""
    numbered = f"Row {batch['index'][row]}" if "index" in batch.column_names else "A row"
    return str(("source" in batch.column_names and batch["source"][row].as_py()) or numbered)


def is_given(batch: pa.Table, name: str) -> Array:
    """Which rows have a value in an optional column. Joining two corpora leaves the others without one."""
    return numbers(batch[name].is_valid()) if name in batch.column_names else np.zeros(len(batch), bool)


def lists(batch: pa.Table, name: str, depth: int = 1) -> tuple[pa.Array, list[Array]]:
    """The innermost items of a column, and the offsets of each level from the outside in."""
    items, levels = one_chunk(batch[name]), list[Array]()
    for level in range(depth + 1):
        if items.null_count:
            refuse(batch, _rows_of(numbers(items.is_null()), levels), f"{name} has a missing value")
        if level < depth:
            if pa.types.is_null(items.type):  # Arrow cannot tell the type of lists that are all empty
                items = pa.array([], pa.list_(pa.null()))
            if not is_list(items.type):
                raise _wrong_type(batch, name, "lists" + " of lists" * (depth - 1))
            items, offsets = unnest(items)
            levels.append(offsets)
    return items, levels


def optional_texts(batch: pa.Table, name: str) -> tuple[pa.Array, Ragged]:
    """`read_texts` at depth 1, with an empty list for a row that has none."""
    given, lengths = is_given(batch, name), np.zeros(len(batch), np.int64)
    if not given.any():
        return pa.array([], pa.large_string()), Ragged.from_lengths(np.arange(0), lengths)
    texts, found = read_texts(batch if given.all() else batch.filter(given), name, 1)
    lengths[given] = found.lengths
    return texts, Ragged.from_lengths(found.values, lengths)


def read_texts(batch: pa.Table, name: str, depth: int = 0) -> tuple[pa.Array, Ragged]:
    """Read a column of text, and refuse missing values and other types.

    Args:
        batch: As `encode` got it.
        name: The column.
        depth: 0 for one text a row, 1 for a list of them, 2 for a list of lists.

    Returns:
        All its texts, and each innermost list as indices into them. At depth 0 a row is a list of one.

    Example:
        utterances, turns = read_texts(batch, "utterances", depth=1)
        responses = utterances.take(turns.tail(1).values)
    """
    items, levels = lists(batch, name, depth)
    if len(items) and not is_text(items.type):
        raise _wrong_type(batch, name, "text")
    return items.cast(pa.large_string()), _innermost(np.arange(len(items)), levels)


def read_numbers(
    batch: pa.Table, name: str, depth: int = 0, dtype: str = "int64", missing: float | None = None
) -> Ragged:
    """Read a column of numbers as its innermost lists, and refuse those that the type cannot hold.

    Args:
        batch, name, depth: As for `read_texts`.
        dtype: A NumPy type's name.
        missing: At depth 0, the value of a row that has none. Without it, such a row is refused.

    Example:
        labels = read_numbers(batch, "label", missing=-1).values
    """
    if missing is not None and not (given := is_given(batch, name)).all():
        values = np.full(len(batch), missing, dtype)
        values[given] = read_numbers(batch.filter(given), name, 0, dtype).values if given.any() else []
        return _innermost(values, [])
    items, levels = lists(batch, name, depth)
    is_whole = not dtype.startswith("float")
    try:
        is_number = pa.types.is_integer(items.type) or pa.types.is_floating(items.type)
        found = numbers(items if is_number else items.cast(pa.int64() if is_whole else pa.float64()))
    except pa.ArrowException:
        raise _wrong_type(batch, name, "whole numbers" if is_whole else "numbers") from None
    with np.errstate(all="ignore"):
        values = found.astype(dtype, copy=False)
    is_bad = values != found if is_whole else ~np.isfinite(values)
    if is_bad.any():
        refuse(batch, _rows_of(is_bad, levels), f"{name} has {found[is_bad][0]}, which is no {dtype} number")
    return _innermost(values, levels)


def numbered_by(batch: pa.Table, *names: str) -> Array:
    """Each row's number in the first of these optional columns that gives it one. Any other row is alone in its own."""
    found = -1 - numbers(batch["index"])
    for name in reversed(names):
        found = np.where(is_given(batch, name), read_numbers(batch, name, missing=0).values, found)
    return found


def per_turn(batch: pa.Table, name: str, sizes: Array) -> Ragged:
    """Read the column `name` of a `batch`, which has a number for each turn. A missing column gives -1 for each.

    Example:
        speakers = per_turn(batch, "speakers", sizes=turns.lengths)
    """
    if name not in batch.column_names:
        return Ragged.filled(-1, sizes)
    column = read_numbers(batch, name, 1)
    refuse(batch, np.flatnonzero(column.lengths != sizes), f"{name} and utterances differ in length")
    return column


def parents_of(batch: pa.Table, sizes: Array) -> Ragged:
    """Read `reply_to`, and refuse a link to a turn that is not an earlier one. See `per_turn`."""
    parents = per_turn(batch, "reply_to", sizes)
    refuse(batch, parents.rows[parents.values >= parents.places], "reply_to points at a later or missing turn")
    return parents


def _rows_of(flagged_items: Array, levels: list[Array]) -> Array:
    rows = np.flatnonzero(flagged_items)
    for offsets in reversed(levels):
        rows = np.searchsorted(offsets, rows, "right") - 1
    return rows


def _innermost(values: Array, levels: list[Array]) -> Ragged:
    return Ragged(values, levels[-1] if levels else np.arange(len(values) + 1))


def _wrong_type(batch: pa.Table, name: str, wanted: str) -> InputError:
    return InputError(f"The column {name} must hold {wanted}, but its type is {batch[name].type}. Convert it first.")


def ends_unlinked(batch: pa.Table) -> Array:
    """Flags the rows that have a `reply_to`, in which the last turn answers none."""
    flags = np.array(is_given(batch, "reply_to"))
    if not (flags.any() and is_list(kind := batch["reply_to"].type) and pa.types.is_integer(kind.value_type)):
        return np.zeros_like(flags)
    last = Ragged.from_arrow(batch["reply_to"].filter(flags)).tail(1)
    flags[flags] = last.sums(last.values >= 0) == 0
    return flags
