"""Dialogue corpora in, training tensors out, on Hugging Face `datasets`."""

# Everything is imported on first use, so that the command's help and the metrics wait for no `datasets` or numba.

import importlib as _importing
import importlib.util as _import_tools
import typing as _typing

if _typing.TYPE_CHECKING:
    from turnloom import models as models
    from turnloom._api import *  # noqa: F403
    from turnloom._training.trainer import StreamMixin as StreamMixin
    from turnloom._training.trainer import Trainer as Trainer

_MODULES = ("builders", "compat", "dataset_cards", "errors", "metrics", "processing")
_TRAINERS = ("StreamMixin", "Trainer")  # not in `__all__`, so that `from turnloom import *` needs no torch


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return _importing.import_module(f"turnloom.{name}")
    if name in _TRAINERS:
        return getattr(_with_torch(name, "_training.trainer"), name)
    if name == "models":
        return _with_torch(name, name)
    if name == "__all__" or not name.startswith("_"):
        api = _importing.import_module("turnloom._api")
        globals().update({name: getattr(api, name) for name in ("__all__", *api.__all__)})
    if name not in globals():
        raise AttributeError(f"module 'turnloom' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return [*_importing.import_module("turnloom._api").__all__, *globals()]


def _with_torch(name: str, module: str) -> object:
    from turnloom.errors import SettingsError

    if not all(map(_import_tools.find_spec, ("torch", "accelerate"))):
        raise SettingsError(
            f'turnloom.{name} needs PyTorch and accelerate. Install them with `pip install ".[torch]"`.'
        )
    return _importing.import_module(f"turnloom.{module}")
