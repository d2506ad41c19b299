"""Thrift's compact encoding, as far as Parquet's headers need it. A struct is a dict of field number to value."""

from typing import TypeAlias

Value: TypeAlias = "int | str | Struct | list[int] | list[str] | list[Struct]"
Struct: TypeAlias = dict[int, Value]

_I32, _I64, _BINARY, _LIST, _STRUCT = 5, 6, 8, 9, 12


class Long(int):
    """A field of 64 bits. A plain `int` has 32."""


def varint(number: int) -> bytes:
    low = bytearray()
    while number > 127:
        low.append(number & 127 | 128)
        number >>= 7
    return bytes([*low, number])


def encoded(value: Value) -> bytes:
    """Numbers are not negative, lists are not empty, and a struct's fields are in order and at most 15 apart."""
    if isinstance(value, int):
        return varint(value << 1)
    if isinstance(value, str):
        return varint(len(value.encode())) + value.encode()
    if isinstance(value, list):
        head = bytes([min(len(value), 15) << 4 | _kind(value[0])]) + (varint(len(value)) if len(value) >= 15 else b"")
        return head + b"".join(map(encoded, value))
    fields = zip([0, *value], value.items(), strict=False)
    return b"".join(bytes([(number - last) << 4 | _kind(own)]) + encoded(own) for last, (number, own) in fields) + b"\0"


def _kind(value: Value) -> int:
    return {int: _I32, Long: _I64, str: _BINARY, list: _LIST, dict: _STRUCT}[type(value)]
