"""Texts as words that can be compared, with no tokenizer."""

import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.draws import hash_rows
from turnloom._core.ragged import Ragged, bytes_of, numbers, one_chunk
from turnloom.processing._shared.vocabulary import split_words

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # scripts with no spaces between words


def words_of(texts: pa.Array) -> tuple[pa.Array, Ragged]:
    """The distinct words, and each text as indices into them."""
    coded = one_chunk(texts).dictionary_encode()
    plain = pc.replace_substring_regex(pc.utf8_lower(coded.dictionary), r"[^\pL\pM\pN ]+", " ")
    if not pc.all(pc.string_is_ascii(plain)).as_py():
        plain = pc.replace_substring_regex(plain, UNSPACED, r" \0 ")
    words, offsets = split_words(plain)
    words = words.dictionary_encode()
    return words.dictionary, Ragged(numbers(words.indices), offsets).take(numbers(coded.indices))


def hash_words(texts: pa.Array) -> Ragged:
    """Give a 64-bit hash for each word of the `texts`, whatever its case and punctuation.

    In Chinese, Japanese and Thai, each character is a word.

    Example:
        are_alike = hash_rows(hash_words(firsts)) == hash_rows(hash_words(seconds))
    """
    words, by_text = words_of(texts)
    return Ragged(hash_rows(bytes_of(words))[by_text.values], by_text.offsets)
