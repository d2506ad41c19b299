"""A text's words, in any script."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, matches
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, bytes_of, numbers, read_only
from turnloom.processing._shared.words import UNSPACED

_SPACE, _MARK, _LETTER, _SIGN = range(4)  # a sign is a letter of a script that puts no spaces between its words
_STEM = 5  # letters
_FNV_START, _FNV_PRIME, _LOW_BITS = 0x811C9DC5, 0x01000193, 0xFFFFFFFF
_MOST_BYTES = 600  # of a text. The rest says little more about what it answers.


class Words(NamedTuple):
    """For each word, a number for it and one for its first five letters. `offsets` say which are of each text.

    `kim_42` gives kim and 42, and then both joined, since it may be a name. In Chinese or Thai, each two
    neighbouring signs are a word. `chunks` has the place of each word's chunk, the text between two spaces.
    """

    wholes: Array
    stems: Array
    chunks: Array
    offsets: Array


def words_of(texts: pa.Array, names: pa.Array) -> tuple[Words, Words]:
    """Both are numbered together."""
    text = bytes_of(pc.utf8_lower(pa.concat_arrays([texts, names])))
    most = int(np.minimum(text.lengths, _MOST_BYTES).sum()) + len(text)
    hashes, chunks, offsets = np.empty((2, most), np.uint32), np.empty(most, np.uint16), np.zeros(len(text) + 1, int)
    _hash_words(read_only(text.values), text.offsets, _classes(), hashes, chunks, offsets)
    wholes, stems = (numbers(pa.array(own[: offsets[-1]]).dictionary_encode().indices) for own in hashes)
    found, size = (wholes, stems, chunks[: offsets[-1]]), offsets[len(texts)]
    return (
        Words(*(own[:size] for own in found), offsets[: len(texts) + 1]),  # type: ignore[call-arg]
        Words(*(own[size:] for own in found), offsets[len(texts) :] - size),  # type: ignore[call-arg]
    )


@functools.cache
def _classes() -> Array:
    """By code point, up to U+FFFF."""
    points = np.arange(0x10000, dtype=np.uint32)
    points[0xD800:0xE000] = ord(" ")  # surrogates, which UTF-8 cannot hold
    characters = pa.array(points.view("U1"), STRING)
    patterns = {_SPACE: r"[\s\pZ]", _SIGN: UNSPACED, _LETTER: r"[\pL\pM\pN]"}
    return np.select([matches(characters, own) for own in patterns.values()], list(patterns), _MARK).astype(np.uint8)


@kernel
def _hash_words(text: Array, bounds: Array, classes: Array, hashes: Array, chunks: Array, offsets: Array) -> None:
    """With FNV-1a over code points. A space is imagined at the end of each text."""
    size = 0
    for row in range(len(bounds) - 1):
        at, end = bounds[row], min(bounds[row + 1], bounds[row] + _MOST_BYTES)
        whole = stem = joined = joined_stem = _FNV_START
        letters = joined_letters = parts = chunk = sign = 0
        while at <= end:
            point: Any = np.int64(text[at]) if at < end else 32
            width = 1 if point < 0xC0 else 2 if point < 0xE0 else 3 if point < 0xF0 else 4
            if width > 1:
                point &= 0x7F >> width
                for later in range(at + 1, at + width):
                    point = point << 6 | np.int64(text[later]) & 0x3F
            kind, at = classes[point] if width < 4 else _MARK, min(at + width, max(end, at + 1))
            if kind >= _LETTER:
                joined, joined_letters = (joined ^ point) * _FNV_PRIME & _LOW_BITS, joined_letters + 1
                joined_stem = joined if joined_letters <= _STEM else joined_stem
            if kind == _LETTER:
                whole, letters, sign = (whole ^ point) * _FNV_PRIME & _LOW_BITS, letters + 1, 0
                stem = whole if letters <= _STEM else stem
                continue
            if letters:
                hashes[0, size], hashes[1, size], chunks[size] = whole, stem, chunk
                size, parts, whole, letters = size + 1, parts + 1, _FNV_START, 0
            if kind == _SIGN and sign:
                pair = ((_FNV_START ^ sign) * _FNV_PRIME & _LOW_BITS ^ point) * _FNV_PRIME & _LOW_BITS
                hashes[0, size], hashes[1, size], chunks[size] = pair, pair, chunk
                size, parts = size + 1, parts + 1
            sign = point if kind == _SIGN else 0
            if kind == _SPACE and joined_letters:
                if parts > 1:
                    hashes[0, size], hashes[1, size], chunks[size] = joined, joined_stem, chunk
                    size += 1
                joined, joined_letters, parts, chunk = _FNV_START, 0, 0, chunk + 1
        offsets[row + 1] = size
