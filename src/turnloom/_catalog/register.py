"""Opting in to `datasets.load_dataset("turnloom/focus", ...)`.

`datasets` has no hook for this, so it rests on a private table. Nothing else in turnloom does.
"""

import inspect
import sys
import traceback
import types
from pathlib import Path
from typing import Any

import datasets
from datasets.data_files import DataFilesDict, get_data_patterns

from turnloom._catalog.loading import builder_of
from turnloom._core.threads import Workers, thread_count
from turnloom.builders import _CORPORA, Corpus
from turnloom.errors import SettingsError, TurnloomError


def register() -> None:
    """Let stock `datasets.load_dataset` open every corpus as "turnloom/NAME", given `data_files` or `data_dir`.

    Example:
        turnloom.register()
        talks = datasets.load_dataset("turnloom/ubuntu-irc", data_files="train.json")
    """
    table = getattr(datasets.load, "_PACKAGED_DATASETS_MODULES", None)
    entry = table.get("json") if isinstance(table, dict) else None
    if table is None or not (isinstance(entry, tuple) and [type(part) for part in entry] == [str, str]):
        raise TurnloomError(
            f"datasets {datasets.__version__} has changed the private table that turnloom.register() needs. "
            "Use turnloom.load_dataset, which takes the same arguments."
        )
    for name, builder in _CORPORA.items():
        for variant in (None, *builder._variants):
            path = "/".join(filter(None, ["turnloom", name, variant]))
            # `datasets` imports a module by name and takes the one builder class in it.
            module = types.ModuleType(f"{__name__}.{path}")
            vars(module)["Builder"] = _opener(builder, variant)
            sys.modules[module.__name__] = module
            table[path] = (module.__name__, "")


def _opener(builder: type[Corpus], variant: str | None) -> type:
    class Opener(datasets.DatasetBuilder):  # type: ignore[misc]
        def __new__(cls, *, config_name: str | None, data_files: Any, data_dir: Any, **arguments: Any) -> Any:
            if _names_no_files():
                raise SettingsError(f"turnloom/{builder.corpus} needs data_files or data_dir. Pass one of them.")
            for made_by_the_corpus in ("dataset_name", "hash", "info"):
                arguments.pop(made_by_the_corpus, None)
            if arguments.get("features") is None:
                arguments.pop("features", None)
            # A corpus knows which files of a folder are its own better than the patterns of `datasets` do.
            is_folder = data_dir is not None and data_files == _listed(data_dir)
            files = {"data_dir": data_dir} if is_folder else {"data_files": data_files}
            return builder_of(
                builder, Workers(thread_count(None)), config_name=config_name or variant, **files, **arguments
            )

    return Opener


def _names_no_files() -> bool:
    """`datasets` then passes every file below the current folder, just as if the user had named them."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    given = next((frame.f_locals for frame in frames if frame.f_code is datasets.load_dataset.__code__), None)
    return given is not None and given["data_files"] is None and given["data_dir"] is None


def _listed(data_dir: str) -> DataFilesDict:
    folder = Path(data_dir).expanduser().resolve().as_posix()
    return DataFilesDict.from_patterns(get_data_patterns(folder), base_path=folder)
