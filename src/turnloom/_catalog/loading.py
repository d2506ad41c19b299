"""`turnloom.load_dataset`."""

import re
from concurrent.futures import Executor
from typing import Any

from turnloom._catalog.names import corpus_named
from turnloom._core.options import check_count
from turnloom._core.threads import Workers, thread_count
from turnloom._io.finding import split_order
from turnloom._io.storage import PathLike, StorageOptions
from turnloom.builders import Corpus
from turnloom.builders._shared.inputs import DataFiles
from turnloom.errors import SettingsError


def load_dataset(
    path: str | type[Corpus],
    name: str | None = None,
    data_dir: PathLike | None = None,
    data_files: DataFiles = None,
    split: Any = None,
    cache_dir: PathLike | None = None,
    *,
    streaming: bool = False,
    num_proc: int | None = None,
    storage_options: StorageOptions = None,
    token: str | bool | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Any:
    """Read a corpus as text rows. The arguments and the returned types are those of `datasets.load_dataset`.

    Args:
        path: A corpus's name, such as "ubuntu-irc" or "glue/mrpc"; a subclass of `Corpus`; or "module:Class".
        name: The task or language, where `path` has none.
        data_dir: A folder or archive, whose files' splits are found by their names.
        data_files: Paths, globs or addresses, or a dict of them by split.
        split: Such as "train" or "train[:100]+test". Without it, the result is a dict of all splits.
        cache_dir: Where these rows, and all that recipes make of them, are cached.
        streaming: Read the files as the rows are asked for, and cache nothing.
        num_proc: Processes that share out a split's files, or threads for the parts of a single file.
        storage_options: For the files' file system.
        token: For files on the Hub.
        executor: Parses the parts of files, on a cluster for example.
        **options: The corpus's own, such as `encoding` and `on_error`.

    Example:
        talks = turnloom.load_dataset("ubuntu-irc", data_files="train.json", split="train")
    """
    check_count("num_proc", num_proc)
    builder_class, variant = corpus_named(path) if isinstance(path, str) else (path, None)
    if name and variant and name != variant:
        raise SettingsError(f"{path} and name={name!r} are two corpora. Leave out one of them.")
    builder = builder_class(
        config_name=name or variant,
        data_files=data_files,
        data_dir=data_dir,
        cache_dir=cache_dir,
        storage_options=storage_options,
        token=token,
        streaming=streaming,
        **options,
    )
    for expression in split if isinstance(split, list | tuple) else [split]:
        for wanted in re.findall(r"(?:^|\+)\s*(\w+)", expression) if isinstance(expression, str) else ():
            if wanted not in (*builder._splits, "all"):
                known = ", ".join(sorted(builder._splits, key=split_order))
                raise SettingsError(f"There is no split {wanted}. The files hold {known}.")
    if streaming:
        return builder.as_streaming_dataset(split)
    builder._workers = Workers(thread_count(num_proc), executor)
    builder.download_and_prepare(num_proc=None if executor else num_proc)
    return builder.as_dataset(split)
