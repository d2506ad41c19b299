"""Framed `tf.train.Example` records, written a column at a time with no protobuf library.

    record  = length (8 bytes), its checksum (4), example, its checksum (4)
    example = field 1 { field 1 { field 1: name, field 2 { field KIND { field 1: payload } } } for each feature }

Every field here is a tag byte, a varint length and that many bytes. A payload is varints, or raw little-endian values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, offsets_of
from turnloom._formats.crc32c import masked_crc

BYTES, FLOATS, INTEGERS = 1, 2, 3  # the field numbers of a Feature's three kinds of list
HEADER, FOOTER = 12, 4


class Feature(NamedTuple):
    name: Array  # UTF-8 bytes
    kind: int
    values: Array  # rows first


def encode_examples(features: Sequence[Feature]) -> Array:
    rows = len(features[0].values)
    payloads = [_payload(feature) for feature in features]
    sizes, totals = np.empty((len(features), rows), np.int64), np.zeros(rows, np.int64)
    unpadded = np.empty_like(sizes)
    for feature, payload, size, used in zip(features, payloads, sizes, unpadded, strict=True):
        if payload.dtype == np.uint8:
            size[:] = payload.shape[1]
        else:
            _measure_varints(payload, size, used)
        _add_entry_sizes(len(feature.name), size, totals)
    offsets = offsets_of(HEADER + 1 + _varint_sizes(totals) + totals + FOOTER)
    out, cursors = np.empty(offsets[-1], np.uint8), offsets[:-1] + HEADER
    _open_examples(out, cursors, totals)
    for feature, payload, size, used in zip(features, payloads, sizes, unpadded, strict=True):
        _open_entries(out, cursors, feature.name, feature.kind, size)
        if payload.dtype == np.uint8:
            _put_bytes(out, cursors, payload)
        else:
            _put_varints(out, cursors, payload, used)
    _frame(out, offsets)
    return out


def _payload(feature: Feature) -> Array:
    """A matrix of bytes to copy, or of integers to write as varints. Always writable, so kernels compile once."""
    matrix = feature.values.reshape(len(feature.values), feature.values[:1].size)
    if feature.kind != INTEGERS:
        matrix = matrix.astype(matrix.dtype.newbyteorder("<"), copy=False).view(np.uint8)
    elif matrix.dtype == np.int8 and matrix.min(initial=0) >= 0:
        matrix = matrix.view(np.uint8)  # numbers under 128 are their own varints
    elif matrix.dtype != np.int32:
        matrix = matrix.astype(np.int64, copy=False)
    return np.require(matrix, requirements=["C", "W"])


def _varint_sizes(values: Array) -> Array:
    sizes: Array = 1 + np.searchsorted(1 << np.arange(7, 63, 7), values, "right")
    return sizes


@kernel
def _field_size(content: int) -> int:
    size, rest = 2 + content, content >> 7
    while rest:
        size, rest = size + 1, rest >> 7
    return size


@kernel
def _open_field(out: Array, at: int, number: int, content: int) -> int:
    out[at] = number << 3 | 2
    while content > 127:
        at += 1
        out[at], content = content & 127 | 128, content >> 7
    out[at + 1] = content
    return at + 2


@kernel
def _measure_varints(values: Array, sizes: Array, unpadded: Array) -> None:
    """Also finds how long each row is without the zeros that end it."""
    for row in range(len(values)):
        size, large, used = values.shape[1], 0, 0
        for at in range(values.shape[1]):  # with no branch, so that it is vectorized
            value = values[row, at]
            size += (value >= 1 << 7) + (value >= 1 << 14)
            large |= value >> 21
            used = max(used, at + 1 if value else 0)
        if large:
            for at in range(values.shape[1]):
                value = values[row, at]
                size += 9 * (value < 0)
                for bits in range(21, 63, 7):
                    size += value >= 1 << bits
        sizes[row], unpadded[row] = size, used


@kernel
def _add_entry_sizes(name: int, payloads: Array, totals: Array) -> None:
    for row in range(len(totals)):
        totals[row] += _field_size(_field_size(name) + _field_size(_field_size(_field_size(payloads[row]))))


# NumPy scalars, because numba compiles a helper again for each Python literal that it is called with.
_ONE, _TWO = np.array([1, 2])


@kernel
def _open_examples(out: Array, cursors: Array, totals: Array) -> None:
    for row in range(len(cursors)):
        cursors[row] = _open_field(out, cursors[row], _ONE, totals[row])


@kernel
def _open_entries(out: Array, cursors: Array, name: Array, kind: int, payloads: Array) -> None:
    for row in range(len(cursors)):
        values = _field_size(payloads[row])
        feature = _field_size(values)
        at = _open_field(out, cursors[row], _ONE, _field_size(len(name)) + _field_size(feature))
        at = _open_field(out, at, _ONE, len(name))
        for letter in range(len(name)):
            out[np.uint64(at + letter)] = name[letter]
        at = _open_field(out, at + len(name), _TWO, feature)
        at = _open_field(out, at, kind, values)
        cursors[row] = _open_field(out, at, _ONE, payloads[row])


@kernel
def _put_bytes(out: Array, cursors: Array, values: Array) -> None:
    for row in range(len(values)):
        start = np.uint64(cursors[row])  # an unsigned index needs no check for wrapping around
        for at in range(values.shape[1]):
            out[start + np.uint64(at)] = values[row, at]
        cursors[row] += values.shape[1]


@kernel
def _put_varints(out: Array, cursors: Array, values: Array, unpadded: Array) -> None:
    for row in range(len(values)):
        at, used = cursors[row], unpadded[row]  # padding is filled in one go
        for column in range(used):
            value: Any = np.int64(values[row, column])
            if 0 <= value < 1 << 21:
                # Token ids have no pattern to predict, so write three bytes and keep those that count.
                # What spills over lands on the next value, field or checksum, which are all written later.
                second, third = value >= 1 << 7, value >= 1 << 14
                out[np.uint64(at)] = value & 127 | second << 7
                out[np.uint64(at + 1)] = (value >> 7) & 127 | third << 7
                out[np.uint64(at + 2)] = value >> 14
                at += 1 + second + third
            else:
                while value >> 7:
                    out[at], value = value & 127 | 128, (value >> 7) & ((1 << 57) - 1)
                    at += 1
                out[at] = value
                at += 1
        cursors[row] = at + values.shape[1] - used
        for padding in range(at, cursors[row]):
            out[np.uint64(padding)] = 0


@kernel
def _frame(out: Array, offsets: Array) -> None:
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1] - FOOTER
        for byte in range(8):
            out[start + byte] = ((end - start - HEADER) >> (8 * byte)) & 255
        of_length, of_example = masked_crc(out, start, start + 8), masked_crc(out, start + HEADER, end)
        for byte in range(4):
            out[start + 8 + byte], out[end + byte] = (of_length >> (8 * byte)) & 255, (of_example >> (8 * byte)) & 255
