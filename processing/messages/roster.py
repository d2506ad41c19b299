"""The speakers and names of each chat in a table, and a quick way to rule out that a text names any of them."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import flags, matches
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, bytes_of, numbers, one_chunk, read_only
from turnloom._core.tables import NOTICE
from turnloom.processing.messages.names import People
from turnloom.processing.messages.table import chat_numbers, is_kind

_SPREAD, _32 = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
# For each byte, its lower case if it is an ASCII letter, digit or underscore, and otherwise 0.
_WORD_BYTES = np.array(
    [ord(chr(byte).lower()) * (f"a{chr(byte)}".isidentifier() and byte < 128) for byte in range(256)]
)
_LOWERS_TO_ASCII = "[\u0130\u212a]"


class Roster:
    """Chats are numbered from 0, as `chats` gives them for each message."""

    def __init__(self, messages: pa.Table) -> None:
        self.chats, names = chat_numbers(messages), one_chunk(messages["names"])
        has_spoken = ~is_kind(messages, NOTICE) & numbers(messages["speaker"].is_valid())
        spoken = pa.table({"chat": self.chats, "speaker": messages["speaker"]}).filter(has_spoken)
        self.turns = _distinct(spoken, [([], "count_all")])
        pairs = pa.Table.from_struct_array(names.flatten())
        owners = np.repeat(self.chats, numbers(pc.list_value_length(names).fill_null(0)))
        self.names = _distinct(pairs.append_column("chat", pa.array(owners)).drop_null(), [])
        self._turn_chats, self._name_chats = numbers(self.turns["chat"]), numbers(self.names["chat"])

    def people(self, chat: int, texts: Iterable[str] = ()) -> People:
        turns = slice(*self._turn_chats.searchsorted([chat, chat + 1]).tolist())
        names = slice(*self._name_chats.searchsorted([chat, chat + 1]).tolist())
        return People(self._listed_names[names], Counter(dict(self._listed_turns[turns])), texts)

    def may_name(self, texts: pa.Array, chats: Array) -> Array:
        """False for a text that surely holds no name of its chat. Most do not, and `People` is far slower.

        A name that starts with the ASCII word `kim` can stand only in a text that has this word.
        """
        slots, has_foreign_name = self._first_words
        found, text = np.zeros(len(texts), bool), bytes_of(texts)
        _look_for_words(read_only(text.values), text.offsets, chats, _WORD_BYTES, slots, False, found)
        is_foreign = ~flags(pc.string_is_ascii(texts))
        found[is_foreign] |= has_foreign_name[chats[is_foreign]] | matches(texts.filter(is_foreign), _LOWERS_TO_ASCII)
        return found

    @cached_property
    def _listed_names(self) -> list[tuple[str, str]]:
        return list(zip(self.names["name"].to_pylist(), self.names["speaker"].to_pylist(), strict=True))

    @cached_property
    def _listed_turns(self) -> list[tuple[str, int]]:
        return list(zip(self.turns["speaker"].to_pylist(), self.turns["count_all"].to_pylist(), strict=True))

    @cached_property
    def _first_words(self) -> tuple[Array, Array]:
        """A hash table of each name's chat and first ASCII word, and for each chat whether a name is not ASCII."""
        names = pa.concat_arrays([one_chunk(self.turns["speaker"]), one_chunk(self.names["name"])])
        chats, lower = np.concatenate([self._turn_chats, self._name_chats]), bytes_of(pc.utf8_lower(names))
        slots, unused = np.zeros(8 << len(names).bit_length(), np.uint64), np.zeros(len(names), bool)
        _look_for_words(read_only(lower.values), lower.offsets, chats, _WORD_BYTES, slots, True, unused)
        return slots, np.bincount(chats[~flags(pc.string_is_ascii(names))], minlength=self.chats[-1] + 1) > 0


def _distinct(table: pa.Table, aggregates: list[tuple[list[str], str]]) -> pa.Table:
    return table.group_by(table.column_names, use_threads=False).aggregate(aggregates).sort_by("chat")


@kernel
def _look_for_words(
    text: Array, offsets: Array, chats: Array, word_bytes: Array, slots: Array, adding: bool, found: Array
) -> None:
    """Add each text's first word to the table, or flag each text that has a word of the table."""
    for row in range(len(chats)):
        seed, end = np.uint64(chats[row] + 1) * _SPREAD, offsets[row + 1]
        key = seed
        for at in range(offsets[row], end + 1):
            byte = word_bytes[text[np.uint64(at)]] if at < end else 0
            if byte:
                key = (key ^ np.uint64(byte)) * _SPREAD
            elif key != seed:
                slot = np.int64(key >> _32) & (len(slots) - 1)
                while slots[slot] and slots[slot] != key:
                    slot = (slot + 1) & (len(slots) - 1)
                if adding or slots[slot]:
                    slots[slot], found[row] = key, True
                    break
                key = seed
