"""Any dataset of messages as tables of whole chats."""

import itertools
from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from turnloom._cache.provenance import Provenance
from turnloom._catalog.step_builder import BATCH_ROWS
from turnloom._core.arrow import codes_of, flags, whole_runs, with_columns
from turnloom._core.inputs import Rows, batches, features_in
from turnloom._core.ragged import is_text, one_chunk, run_starts
from turnloom._core.tables import LINKS, MESSAGES
from turnloom.builders._readers.columnar import label_names
from turnloom.builders._readers.message_columns import USUAL
from turnloom.builders._readers.values import plain_name
from turnloom.errors import InputError
from turnloom.processing.messages.roles import names_an_assistant, roles_in
from turnloom.processing.messages.table import with_sources

_ABOUT_LINKS = ("parent", "has_links", "starts_thread")
_PARTS = {"parent": "reply", "chat": "conversation", "time": "time", "addressee": "addressee"}


def check_columns(features: datasets.Features, kept: tuple[str, ...] = ()) -> None:
    """A column that holds the links under another name would be passed over, and the rows would be wrong."""
    if missing := [name for name in ("speaker", "text") if name not in features]:
        raise InputError(
            f"A table of messages needs the column {' and '.join(missing)}, and this has only {', '.join(features)}. "
            "Rename yours with rename_column, or read the file with turnloom.load_messages."
        )
    for name, part in _PARTS.items():
        others = (own for own in features if own not in (*MESSAGES, *kept) and plain_name(own) in USUAL[part])
        if name not in features and (other := next(others, None)):
            raise InputError(
                f"The column {other} looks like a message's {name}. Use it with rename_column({other!r}, {name!r}), "
                "or remove it."
            )
    if "parent" in features and "id" not in features:
        raise InputError("The column parent names messages, and there is no column id. Rename yours, or remove parent.")


def has_roles(rows: Rows) -> bool:
    """Whether the messages say who the assistant is. A stream is judged by its start."""
    is_stream, features = isinstance(rows, datasets.IterableDataset), features_in(rows)
    if is_stream and (known := Provenance.of(rows).has_roles) is not None:
        return known
    name = "role" if "role" in features else "speaker"
    tables = itertools.islice(batches(rows, [name], 1024 if is_stream else BATCH_ROWS), 1 if is_stream else None)
    return name in features and any(names_an_assistant(_with_roles(table, features)["role"]) for table in tables)


def _with_roles(table: pa.Table, features: datasets.Features) -> pa.Table:
    """From the speakers, where those are roles, and by name where either is a `ClassLabel`."""
    for name in {"role", "speaker"}.intersection(table.column_names):
        if isinstance(features[name], datasets.ClassLabel):
            table = with_columns(table, **{name: label_names(one_chunk(table[name]), features[name])})
    if "role" in table.column_names:
        return table
    return with_columns(
        table, role=roles_in(table["speaker"]) if is_text(table["speaker"].type) else pa.nulls(len(table))
    )


def whole_chats(rows: Rows, others: tuple[str, ...] = ()) -> Iterator[pa.Table]:
    """With the columns of messages that the rows have, and these others. `chat` is always there."""
    features = features_in(rows)
    names = [name for name in features if name in (*MESSAGES, *LINKS, "mentions", *others)]
    is_stream, is_ours = isinstance(rows, datasets.IterableDataset), "position" in features
    tables = _tables(rows, names, is_ours) if is_stream or _stand_together(rows) else _regrouped(rows, names)
    numbers = dict[Any, int]()
    were_hidden = not is_stream and _were_links_hidden(rows)
    for table in whole_runs(tables, "chat"):
        if not (is_ours and pa.types.is_integer(table["chat"].type)):
            table = with_columns(table, chat=_numbered(table, numbers))
        if were_hidden:
            table = with_columns(table, has_links=np.zeros(len(table), bool))
        yield _with_roles(table, features)


def _tables(rows: Rows, names: list[str], is_ours: bool) -> Iterator[pa.Table]:
    is_arrow = is_ours and isinstance(rows, datasets.IterableDataset)
    found = rows.select_columns(names).with_format("arrow").iter(BATCH_ROWS) if is_arrow else None
    done = 0
    for table in found or batches(rows, names, BATCH_ROWS):
        yield with_sources(table if "chat" in names else with_columns(table, chat=np.zeros(len(table), int)), done)
        done += len(table)


def _stand_together(rows: datasets.Dataset) -> bool:
    """Whether the chats' numbers never fall. Those of `load_messages` do not."""
    if "chat" not in rows.column_names:
        return True
    last = -np.inf
    for table in batches(rows, ["chat"], BATCH_ROWS):
        if not pa.types.is_integer(table["chat"].type) or table["chat"].null_count:
            return False
        chats = table["chat"].to_numpy()
        if chats[0] < last or (np.diff(chats) < 0).any():
            return False
        last = chats[-1]
    return True


def _regrouped(rows: datasets.Dataset, names: list[str]) -> Iterator[pa.Table]:
    """Chats that interleave are brought together in memory."""
    table = pa.concat_tables(_tables(rows, names, False))
    keys = table["chat"].to_numpy() if "position" in names else codes_of(table["chat"])[0]
    order = np.argsort(keys, kind="stable")
    return (table.take(order[start : start + BATCH_ROWS]) for start in range(0, len(order), BATCH_ROWS))


def _were_links_hidden(rows: datasets.Dataset) -> bool:
    """Whether a corpus that gives every link has none left, as when a linker is to be tested on it."""
    if not {"has_links", "starts_thread"} <= set(rows.column_names):
        return False
    has_replies = False
    for table in batches(rows, [name for name in rows.column_names if name in _ABOUT_LINKS], BATCH_ROWS):
        if not flags(table["has_links"]).all() or ("parent" in table.schema.names and len(table["parent"].drop_null())):
            return False
        has_replies |= not flags(table["starts_thread"]).all()
    return has_replies


def _numbered(table: pa.Table, numbers: dict[Any, int]) -> Any:
    """From 0, in the order in which the chats come."""
    starts = run_starts(codes_of(table["chat"])[0])
    for start, chat in zip(starts, table["chat"].take(starts).to_pylist(), strict=True):
        if chat in numbers:
            raise InputError(
                f"{table['source'][start]}: the chat {chat!r} goes on after another. A stream must have each chat's "
                "messages together, so sort it by chat, or pass a Dataset."
            )
        numbers[chat] = len(numbers)
    return np.repeat(np.arange(len(numbers) - len(starts), len(numbers)), np.diff(starts, append=len(table)))
