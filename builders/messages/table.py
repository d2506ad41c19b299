"""From a table's cells to its messages, with a word on every column that is in doubt."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import codes_of, flags, matches, pair_codes, replaced, with_columns
from turnloom._core.options import flag
from turnloom._core.ragged import Array, nest, numbers, offsets_of, one_chunk
from turnloom._core.tables import CUT, MESSAGES
from turnloom.builders._base.chat_log import sources_in
from turnloom.builders._readers.chat_values import unescaped
from turnloom.builders._readers.notes import inform, pass_over, warn
from turnloom.builders._readers.reader import Reader, tally_of
from turnloom.builders._readers.timeline import Timeline
from turnloom.builders._readers.values import plain_name, shown
from turnloom.builders.messages.cells import READERS, Cells
from turnloom.builders.messages.choosing import DETAILS, MessagesConfig, doubt, given_columns, looks_like, setting_of
from turnloom.builders.messages.grouping import check_ids, with_chats
from turnloom.builders.messages.speakers import join_spellings, part_shared_ids
from turnloom.errors import InputError
from turnloom.processing.messages.order import taken
from turnloom.processing.messages.roles import roles_in
from turnloom.processing.messages.table import kinds_of, times_of


def messages_of(cells: Cells, reader: Reader, config: MessagesConfig) -> pa.Table:
    table, chosen = _with_fallbacks(cells.table), cells.chosen
    _check_columns(cells, reader, config)
    if not plain_name(chosen["speaker"]).endswith("id"):
        table = join_spellings(table, tally_of(reader).counts)
    table = with_chats(table)
    is_numbered = "conversation" in chosen and not table["turn"].null_count
    order = np.lexsort([numbers(table[name]) for name in ["turn"] * is_numbered + ["chat"]])
    table = taken(table, order)
    timeline = Timeline(
        cells.moments.take(order), reader, numbers(table["line"]), lambda row: cells.written(order[row])
    )
    table = with_columns(table, time=times_of(timeline.seconds(numbers(table["chat"]))))
    _tell_of_columns(cells, table, reader, config)
    if config.conversation_column is None:
        check_ids(table, reader)
    if config.speaker_column is None and "name" in chosen and (parted := part_shared_ids(table)):
        table, ids, names = parted, chosen["speaker"], chosen["name"]
        warn(
            reader,
            f"one {ids!r} has several names in {names!r}, and each is taken for a speaker. To go by one column, "
            f"pass --speaker-column {ids!r} or --speaker-column {names!r}.",
        )
    if re.search("tweet|status", chosen.get("reply", ""), re.IGNORECASE):
        # Tweets that only follow one another are by strangers.
        said = replaced(table["text"], matches(table["text"], r"@\pN|&"), _tweet)
        table = with_columns(table, topic=table["id"], text=said)
    return _finished(table, reader)


def _with_fallbacks(table: pa.Table) -> pa.Table:
    """Where a column has no value at all, another may say the same. A deleted message keeps only its place."""

    def is_blank(name: str) -> bool:
        return name not in table.column_names or table[name].null_count == len(table)

    speakers = table["name" if is_blank("speaker") else "speaker"]
    return with_columns(
        table,
        speaker=speakers,
        role=roles_in(speakers) if is_blank("role") else table["role"],
        score=pc.subtract(0, table["rank"]) if is_blank("score") else table["score"],
        text=pc.if_else(table["deleted"], "", table["text"]) if pc.any(table["deleted"]).as_py() else table["text"],
    )


def _finished(table: pa.Table, reader: Reader) -> pa.Table:
    speakers = one_chunk(table["speaker"])
    is_bot = flags(pc.is_in(speakers, speakers.filter(flags(table["bot"])).drop_null()))
    is_named = numbers(speakers.is_valid()) & numbers(table["name"].is_valid())
    names = pa.StructArray.from_arrays([one_chunk(table["name"]), speakers], ["name", "speaker"]).filter(is_named)
    return with_columns(
        table.drop_columns(["line", *READERS.keys() - {"id", "speaker", "text", "addressee", "score"}]),
        kind=kinds_of(one_chunk(table["text"]), bot=is_bot),
        source=sources_in([reader.file], reader.unit, table["line"]),
        names=nest(names, offsets_of(is_named)),
        in_order=np.zeros(len(table), bool),
    )


def _tweet(text: str) -> str:
    return unescaped(re.sub(r"(?<![\w@])@(\d+)\b", r"<@\1>", text))


def _has_parents(table: pa.Table) -> bool:
    return bool(len(pc.list_flatten(table["parents"])))


def _check_columns(cells: Cells, reader: Reader, config: MessagesConfig) -> None:
    """A JSON record may leave out an empty field, so a column that is missing shows only at the end."""
    chosen, where = cells.chosen, f"{reader.file.name}, {reader.unit} {cells.table['line'][0]}"
    for part, name in ({"text": "text"} | given_columns(config)).items():
        if part not in chosen:
            raise InputError(f"{where}: there is no column {shown(name)}. Check {flag(part + '_column')}.")
    unused = {plain_name(key) for key in cells.keys if key.strip() not in chosen.values()} - {"role"}
    for name in config.keep_columns:
        if name in MESSAGES | CUT and plain_name(name) in unused:
            raise InputError(
                f"{where}: {name!r} is a column of the file, and also one that turnloom makes. To keep the file's, "
                f"pass {flag('keep_columns')} {name.capitalize()}."
            )
    if "reply" in chosen and "id" not in chosen:
        raise InputError(
            f"{where}: {chosen['reply']!r} names messages, but no column is known to hold their ids. "
            "Pass --id-column, or --reply-column ''."
        )


def _tell_of_columns(cells: Cells, table: pa.Table, reader: Reader, config: MessagesConfig) -> None:
    chosen = cells.chosen
    inform(reader, "columns: " + ", ".join(f"{part} = {name!r}" for part, name in chosen.items()) + ".")
    unused = [key for key in cells.keys if key.strip() not in chosen.values()]
    known = {"role", *DETAILS, *map(plain_name, config.keep_columns)}
    pass_over(reader, (key for key in unused if plain_name(key) not in known))
    # A chosen column that has no links, or only one time, is in doubt too.
    suspects = {
        "reply": [] if _has_parents(table) else unused,
        "conversation": [key for key, codes in cells.suspects.items() if _divides_a_chat(codes, cells.table)],
        "time": [] if len(pc.unique(table["time"])) > 1 else unused,
    }
    for part, keys in suspects.items():
        key = next((key for key in keys if looks_like(part, key)), None)
        if key is not None and setting_of(config, part) is None:
            warn(reader, doubt(part, key.strip(), chosen.get(part)))


def _divides_a_chat(codes: Array, cells: pa.Table) -> bool:
    chats = codes_of(cells["conversation"])[0][codes >= 0]
    return bool(pair_codes(chats, codes[codes >= 0]).max() >= len(np.unique(chats)))
