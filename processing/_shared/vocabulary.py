"""Word tables for the recipes that split on white space. Id 0 is padding, 1 is unknown, and the words follow."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.hashing import digest
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, Ragged, bytes_of, gather, numbers, read_only, texts_of
from turnloom._core.word_table import WordTable

RESERVED = ("<pad>", "<unk>")
UNKNOWN = 1

_SPACE = ord(" ")
_OTHER_SPACES = r"[\t-\r\x1c-\x1f\x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"


def split_words(texts: pa.Array) -> tuple[pa.Array, Array]:
    """As `str.split` does. Returns all words, and the offsets of each text's."""
    text, starts, ends, offsets = _word_bounds(texts)
    return texts_of(gather(text, starts, ends - starts)), offsets


def _word_bounds(texts: pa.Array) -> tuple[Array, Array, Array, Array]:
    """The bytes of all texts, where each word starts and ends in them, and the offsets of each text's words."""
    text = bytes_of(texts)
    if text.values.view(np.int8).min(initial=_SPACE) < _SPACE:  # a control character, or one beyond ASCII
        text = bytes_of(pc.replace_substring_regex(texts, _OTHER_SPACES, " "))
    starts, ends = np.empty((2, (len(text.values) + len(text)) // 2 + 1), np.int64)
    offsets = np.zeros(len(text) + 1, np.int64)
    _find_words(read_only(text.values), text.offsets, starts, ends, offsets)
    return text.values, starts[: offsets[-1]], ends[: offsets[-1]], offsets


@kernel
def _find_words(text: Array, bounds: Array, starts: Array, ends: Array, offsets: Array) -> None:
    """Every byte writes the next start and end, and only those that count are kept: no branch is mispredicted."""
    started = ended = 0
    for row in range(len(bounds) - 1):
        was_in_word = False
        for at in range(bounds[row], bounds[row + 1]):
            in_word = text[np.uint64(at)] != _SPACE
            starts[np.uint64(started)] = ends[np.uint64(ended)] = at
            started, ended = started + (in_word > was_in_word), ended + (in_word < was_in_word)
            was_in_word = in_word
        ends[ended] = bounds[row + 1]
        offsets[row + 1] = ended = started


def count_words(batches: Iterable[pa.Array], min_count: int) -> tuple[str, ...]:
    """The words of all texts, most frequent first and then in code point order."""

    def summed(tables: list[pa.Table]) -> pa.Table:
        totals = pa.concat_tables(tables).group_by("word", use_threads=False).aggregate([("count", "sum")])
        return pa.table({"word": totals["word"], "count": totals["count_sum"]})

    tables = [pa.table({"word": pa.array([], pa.large_string()), "count": pa.array([], pa.int64())})]
    for texts in batches:
        counted = pc.value_counts(split_words(texts)[0])
        tables.append(pa.table({"word": counted.field("values"), "count": counted.field("counts")}))
        if sum(map(len, tables[1:])) > max(len(tables[0]), 100_000):
            tables = [summed(tables)]
    totals = summed(tables).filter(pc.field("count") >= min_count)
    words = totals.sort_by([("count", "descending"), ("word", "ascending")])["word"].to_pylist()
    return tuple(word for word in words if word not in RESERVED)


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = [*RESERVED, *words]

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[list[str]]]:
        return Vocabulary, (self.words[len(RESERVED) :],)

    @cached_property
    def ids(self) -> dict[str, int]:
        """As in IoI and in `encode`, a word that is listed twice has its later id."""
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def digest(self) -> str:
        return digest(self.words)

    def encode(self, texts: pa.Array, chosen: Array) -> Ragged:
        """Ids of the chosen texts, with 0 for a word that is not in the table. One that repeats is looked up once."""
        repeats = texts.dictionary_encode()
        text, starts, ends, offsets = _word_bounds(repeats.dictionary)
        ids = self._table.find(text, starts, ends).clip(0)
        if len(self.words) <= 1 << 16:  # which halves the cache
            ids = ids.astype(np.uint16)
        return Ragged(ids, offsets).take(numbers(repeats.indices)[chosen])

    @cached_property
    def _table(self) -> WordTable:
        spellings = pa.array([word.encode(errors="surrogatepass") for word in self.words], pa.binary())
        return WordTable(bytes_of(spellings))

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(
            self.words[number] if UNKNOWN < number < len(self.words) else RESERVED[UNKNOWN] for number in ids
        )

    def as_lines(self) -> bytes:
        """Line n, from 0, is the word with id n."""
        return "".join(f"{word}\n" for word in self.words).encode(errors="surrogateescape")
