"""A check before unpickling. Python's unpickler makes room for as many objects as any memo index asks for."""

import pickle
import pickletools

import numpy as np

from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array

_SPARE = 1 << 20
_HUGE = 1 << 48
_STOP, _PUT, _LONG_BINPUT, _NEWLINE = ord(pickle.STOP), ord(pickle.PUT), ord(pickle.LONG_BINPUT), ord("\n")
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}


def has_sound_memo(data: Array) -> bool:
    """Picklers number objects in turn. `pickletools.genops` would take minutes to walk DAM's file."""
    is_known, fixed, counted, lines = np.zeros((4, 256), np.int64)
    for opcode in pickletools.opcodes:
        code, size = ord(opcode.code), opcode.arg.n if opcode.arg else 0
        is_known[code], fixed[code], counted[code] = True, max(size, 0), _LENGTH_BYTES.get(size, 0)
        if size == pickletools.UP_TO_NEWLINE:
            lines[code] = 2 if opcode.name in ("GLOBAL", "INST") else 1
    return bool(_walk(np.asarray(data), is_known, fixed, counted, lines))


@kernel
def _walk(data: Array, is_known: Array, fixed: Array, counted: Array, lines: Array) -> bool:
    """An opcode's argument is `fixed` bytes, or a length in `counted` bytes and then so many, or `lines` of text."""
    at = puts = 0
    while at < len(data) and is_known[data[at]] and data[at] != _STOP:
        code, start = data[at], at + 1
        at = start + fixed[code] + counted[code] + _little_endian(data[start : start + counted[code]])
        for _ in range(lines[code]):
            while at < len(data) and data[at] != _NEWLINE:
                at += 1
            at += 1
        puts += code in (_PUT, _LONG_BINPUT)
        if code == _LONG_BINPUT and _little_endian(data[start:at]) > puts + _SPARE:
            return False
        if code == _PUT and _decimal(data[start:at]) > puts + _SPARE:
            return False
    return True


@kernel
def _little_endian(digits: Array) -> int:
    number = 0
    for digit in digits[::-1]:
        number = min(number * 256 + int(digit), _HUGE)
    return number


@kernel
def _decimal(text: Array) -> int:
    number = 0
    for character in text:
        if 48 <= character <= 57:
            number = min(number * 10 + int(character) - 48, _HUGE)
    return number
