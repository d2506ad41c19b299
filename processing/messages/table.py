"""Reading the columns of a table of messages, and bringing any such table to the types that the steps expect."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, codes_of, flags, joined, pair_codes, text_lengths, with_columns
from turnloom._core.ragged import Array, nest, numbers, offsets_of, one_chunk, run_starts, unnest
from turnloom._core.tables import KINDS, MEDIA, TEXT
from turnloom.errors import InputError

NAMES = pa.large_list(pa.struct({"name": STRING, "speaker": STRING}))
LATEST_SECONDS = 1e11  # the year 5138: larger numbers are milliseconds, microseconds or nanoseconds

_TIME = pa.timestamp("us")
_EARLIEST_SECONDS = -62_135_596_800  # the year 1, before which Python has no dates
_TYPES = {
    **dict.fromkeys(["id", "parent", "speaker", "role", "text", "kind", "source", "topic", "addressee"], STRING),
    "details": STRING,
    "score": pa.float32(),
    "names": NAMES,
    **dict.fromkeys(["has_links", "starts_thread"], pa.bool_()),
}


def chat_numbers(messages: pa.Table) -> Array:
    """Each message's chat, from 0."""
    chats = numbers(messages["chat"])
    return np.cumsum(np.diff(chats, prepend=chats[:1]) != 0)


def chat_bounds(messages: pa.Table) -> tuple[Array, Array]:
    """For each message, the first row of its chat and the row after the last."""
    starts = run_starts(numbers(messages["chat"]))
    sizes = np.diff(starts, append=len(messages))
    return np.repeat(starts, sizes), np.repeat(starts + sizes, sizes)


def topic_numbers(messages: pa.Table) -> Array:
    """Equal for the messages of one topic of one chat. Those with no topic share one."""
    return pair_codes(chat_numbers(messages), codes_of(messages["topic"])[0])


def any_in_group(groups: Array, found: Array) -> Array:
    """For each message, whether any of its chat or topic is flagged. `groups` are their numbers."""
    return np.asarray(np.bincount(groups, found)[groups] > 0)


def anonymous_apart(codes: Array) -> Array:
    """Speakers' codes, with a new one for each -1, since no two anonymous messages are known to have one author."""
    return np.where(codes < 0, codes.max(initial=-1) + 1 + np.arange(len(codes)), codes)


def first_mentions(messages: pa.Table) -> pa.Array:
    """The first speaker in each message's `mentions`, or null."""
    mentions, offsets = unnest(messages["mentions"])
    return mentions.cast(STRING).take(pa.array(offsets[:-1], mask=np.diff(offsets) == 0))


def is_kind(messages: pa.Table, kind: str) -> Array:
    return flags(pc.equal(messages["kind"], kind))


def has_text(messages: pa.Table) -> Array:
    return text_lengths(messages["text"]) > 0


def microseconds(messages: pa.Table) -> Array:
    """As floats, with NaN for no time."""
    return numbers(messages["time"].cast(pa.int64()).cast(pa.float64(), safe=False))


def times_of(seconds: Array) -> pa.Array:
    known = np.nan_to_num(seconds).clip(_EARLIEST_SECONDS)
    return pa.array(np.round(known * 1e6).astype(np.int64), _TIME, mask=np.isnan(seconds))


def kinds_of(texts: pa.Array, **others: Array) -> pa.Array:
    """`others` flag the messages of some kinds, of which the first that holds counts."""
    codes = np.select([*others.values(), text_lengths(texts) == 0], list(map(KINDS.index, [*others, MEDIA])))
    return pa.array(KINDS, STRING).take(codes)


def as_lists(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A list of one for each value, and an empty one for a null."""
    return nest(one_chunk(values).drop_null(), offsets_of(numbers(values.is_valid())))


def completed(table: pa.Table) -> pa.Table:
    """With every column of a table of messages but `chat` and `position`, in one chunk. Other columns stay."""
    columns = {name: _typed(table, name, kind) for name, kind in _TYPES.items()}
    columns["text"], columns["kind"] = columns["text"].fill_null(""), columns["kind"].fill_null(TEXT)
    columns |= {name: columns[name].fill_null(False) for name in ("has_links", "starts_thread")}
    for name in ("id", "parent", "speaker", "topic", "addressee"):
        if ((text_lengths(columns[name]) == 0) & numbers(columns[name].is_valid())).any():
            columns[name] = pc.if_else(pc.equal(columns[name], ""), None, columns[name])
    return with_columns(table, **columns, time=_time(table)).combine_chunks()


def with_sources(table: pa.Table, first_row: int) -> pa.Table:
    """For a dataset that no reader of turnloom's made."""
    if "source" in table.column_names:
        return table
    return with_columns(table, source=joined("row ", first_row + np.arange(len(table))))


def _typed(table: pa.Table, name: str, kind: pa.DataType) -> pa.Array:
    if name not in table.column_names:
        return pa.nulls(len(table), kind)
    column = table[name]
    try:
        if kind == STRING and pa.types.is_floating(column.type):  # as pandas holds ids beside missing values
            column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
        return one_chunk(column.cast(kind, safe=kind != pa.float32()))
    except pa.ArrowException:
        raise _wrong_type(name, column.type, "text" if kind == STRING else str(kind)) from None


def _time(table: pa.Table) -> pa.Array:
    column = one_chunk(table["time"]) if "time" in table.column_names else pa.nulls(len(table))
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        seconds = numbers(column.cast(pa.float64(), safe=False))
        for _ in range(3):
            seconds = np.where(np.abs(seconds) > LATEST_SECONDS, seconds / 1000, seconds)
        return times_of(seconds)
    for kind in (_TIME, pa.timestamp("us", "UTC")):
        try:
            return column.cast(kind, safe=False).cast(_TIME)
        except pa.ArrowException:
            continue
    raise _wrong_type("time", column.type, "timestamps, Unix times or texts such as 2024-01-31 13:45:00")


def _wrong_type(name: str, found: Any, wanted: str) -> InputError:
    return InputError(
        f"The column {name} must hold {wanted}, which its {found} values are not. Convert or remove it, "
        "or read its file with turnloom.load_messages."
    )
