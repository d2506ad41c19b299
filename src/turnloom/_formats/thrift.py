"""Thrift's compact encoding, as far as Parquet's headers need it."""

from typing import TypeAlias

Value: TypeAlias = "int | str | Struct | list[int] | list[str] | list[Struct]"
Struct: TypeAlias = dict[int, Value]  # by field number

_TRUE, _FALSE, _I8, _I32, _I64, _BINARY, _LIST, _STRUCT = 1, 2, 3, 5, 6, 8, 9, 12


class Byte(int):
    """A field of 8 bits. A plain `int` has 32."""


class Long(int):
    """A field of 64 bits."""


class Fields:
    """One kind of struct, given by the number of each field. Calling it with values by name makes one."""

    def __init__(self, **numbers: int) -> None:
        self._numbers = numbers

    def __call__(self, **values: Value) -> Struct:
        return dict(sorted((self._numbers[name], value) for name, value in values.items()))


def varint(number: int) -> bytes:
    low = bytearray()
    while number > 127:
        low.append(number & 127 | 128)
        number >>= 7
    return bytes([*low, number])


def encoded(value: Value) -> bytes:
    """Numbers are not negative, lists are not empty, and a struct's fields are in order and at most 15 apart."""
    if isinstance(value, bool):  # the kind of its field says which it is
        return b""
    if isinstance(value, int):
        return bytes([value]) if isinstance(value, Byte) else varint(value << 1)
    if isinstance(value, str):
        return varint(len(value.encode())) + value.encode()
    if isinstance(value, list):
        head = bytes([min(len(value), 15) << 4 | _kind(value[0])]) + (varint(len(value)) if len(value) >= 15 else b"")
        return head + b"".join(map(encoded, value))
    fields = zip([0, *value], value.items(), strict=False)
    return b"".join(bytes([(number - last) << 4 | _kind(own)]) + encoded(own) for last, (number, own) in fields) + b"\0"


def _kind(value: Value) -> int:
    if isinstance(value, bool):
        return _TRUE if value else _FALSE
    return {Byte: _I8, int: _I32, Long: _I64, str: _BINARY, list: _LIST, dict: _STRUCT}[type(value)]
