"""A table's cells, a column at a time. Any doubt gives None, and leaves the file to the reader of records."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, codes_of, mapped, matches, pair_codes, text_lengths
from turnloom._core.ragged import Array, is_text, numbers, one_chunk
from turnloom.builders._readers.chat_values import as_kept
from turnloom.builders._readers.timeline import Moments
from turnloom.builders._readers.values import plain_name
from turnloom.builders.messages.cells import READERS, Cells, moment_of
from turnloom.builders.messages.choosing import (
    DETAILS,
    MessagesConfig,
    choose,
    kept_among,
    spellings_of,
    suspects_among,
)
from turnloom.errors import RecordError
from turnloom.processing.messages.table import as_lists

_PLAIN_ID = r"^(?:[A-Za-z_]*\d[\w-]*)?$"  # with a digit it is no word for "none", and with no point it is no float
_ISO_TIME = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"


def column_cells(table: pa.Table, lines: Array, config: MessagesConfig) -> Cells | None:
    keys = table.column_names
    chosen = choose(keys, spellings_of(config))
    if "speaker" not in chosen or not len(table) or any(plain_name(key) in DETAILS for key in keys):
        return None
    given = {part: one_chunk(table.column(at)) for part, at in chosen.items()}
    times, clocks = (given.get(part, pa.nulls(len(table), STRING)) for part in ("time", "clock"))
    try:
        columns = {part: _read(part, given.get(part), len(table)) for part in READERS}
        columns |= {name: mapped(table.column(at), as_kept) for name, at in kept_among(keys, config).items()}
        moments = _moments(times, clocks, config.time_format)
        suspects = {keys[at]: codes_of(table.column(at))[0] + 1 for at in suspects_among(keys, chosen)}
    except (RecordError, pa.ArrowException):  # the second for lists and objects in the cells
        return None
    names = {part: keys[at].strip() for part, at in chosen.items()}
    return Cells(pa.table(columns | {"line": lines}), moments, lambda row: times[row].as_py(), names, keys, suspects)


def _read(part: str, values: pa.Array | None, rows: int) -> pa.Array:
    """Python reads each distinct value. Ids and texts are all distinct, so plain ones are taken as they are."""
    read, kind = READERS[part]
    if values is None:
        return pa.array([None if part == "id" else read(None)], kind).take(np.zeros(rows, np.int64))
    if part == "text" and is_text(values.type):
        return values.cast(STRING).fill_null("")
    if part in ("id", "reply") and (is_text(values.type) or pa.types.is_integer(values.type)):
        ids = values.cast(STRING).fill_null("")
        is_given = text_lengths(ids) > 0
        if matches(ids, _PLAIN_ID).all() and (part == "reply" or is_given.all()):
            return ids if part == "id" else as_lists(pc.if_else(is_given, ids, None))
    return mapped(values, read, kind)


def _moments(times: pa.Array, clocks: pa.Array, pattern: str | None) -> Moments:
    if pattern is None and clocks.null_count == len(clocks) and (seconds := _plain_seconds(times)) is not None:
        return Moments.of_seconds(seconds)
    codes = pair_codes(codes_of(times)[0], codes_of(clocks)[0])
    firsts = np.unique(codes, return_index=True)[1]
    pairs = zip(times.take(firsts).to_pylist(), clocks.take(firsts).to_pylist(), strict=True)
    return Moments.of([moment_of(day, clock, pattern) for day, clock in pairs]).take(codes)


def _plain_seconds(times: pa.Array) -> Array | None:
    """Where all are timestamps, Unix times of this era, or written as ISO 8601 has it."""
    if is_text(times.type) or pa.types.is_integer(times.type):
        times = times.cast(STRING)
        if matches(times, r"^[1-9]\d{8,9}(?:\.\d+)?$").all():
            return numbers(times.cast(pa.float64()))
        if matches(times, r"^[1-9]\d{12}$").all():
            return numbers(times.cast(pa.float64())) / 1000
        for ending, zone in (("$", None), (r"(?:Z|[+-]\d\d:\d\d)$", "UTC")):
            if is_text(times.type) and matches(times, _ISO_TIME + ending).all():
                times = times.cast(pa.timestamp("us", zone))
    if not pa.types.is_timestamp(times.type):
        return None
    stamps = times.cast(pa.timestamp("us", times.type.tz), safe=False)
    return numbers(stamps.cast(pa.int64()).cast(pa.float64(), safe=False)) / 1e6
