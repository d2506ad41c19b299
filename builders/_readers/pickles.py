"""Pickles of plain data. One that would call anything else is refused before it runs."""

import codecs
import pickle
import re
from typing import Any

import numpy as np

from turnloom._io.files import File, refuse_placeholder
from turnloom.builders._readers.pickle_memo import has_sound_memo
from turnloom.builders._readers.values import shown
from turnloom.errors import InputError


class _Type:
    """Stands for `numpy.dtype`. NumPy's own unpickling trusts the state that it is given, so none of it is used."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biufO]\d", code):
            raise ValueError(f"an array has the type {shown(code)}")
        self.code, self.order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1] if state[1] in ("<", ">") else "="

    def values(self, data: Any) -> list[Any]:
        if self.code.startswith("O"):
            return list(data)
        raw = data.encode("latin-1") if isinstance(data, str) else data
        return list(np.frombuffer(raw, self.order + self.code).tolist())


class _Array(list[Any]):
    """Stands for `numpy.ndarray`, as nested lists."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, is_fortran, data = state[-4:]
        values = kind.values(data)
        if len(shape) > 1:
            cells = np.fromiter(values, object, len(values))
            values = cells.reshape(shape, order="F" if is_fortran else "C").tolist() if values else []
        self[:] = values


def _from_buffer(data: Any, kind: _Type, shape: tuple[int, ...], order: str, *_: Any) -> _Array:
    array = _Array()
    array.__setstate__((shape, kind, order == "F", data))
    return array


_NUMPY = {
    "dtype": _Type,
    "ndarray": _Array,
    "_reconstruct": lambda *_: _Array(),
    "_frombuffer": _from_buffer,
    "scalar": lambda kind, data: kind.values(data)[0],
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: codecs.encode(text, "latin-1")
        raise pickle.UnpicklingError(f"loading it would run {shown(f'{module}.{name}')}")


def load_plain_pickle(file: File) -> Any:
    with file.open_copy() as stream:
        refuse_placeholder(file.name, stream.read(100))
        try:
            if not has_sound_memo(np.memmap(stream, np.uint8, "r")):
                raise pickle.UnpicklingError("it numbers far more objects than it holds")
            stream.seek(0)
            return _PlainUnpickler(stream, encoding="latin-1").load()
        except Exception as error:  # a damaged pickle can raise most anything
            raise InputError(
                f"{file.name} is refused: it is not a whole pickle of containers, numbers and NumPy arrays "
                f"({str(error) or type(error).__name__}). Check where it came from."
            ) from error
