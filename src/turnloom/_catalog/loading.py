"""`turnloom.load_dataset` and `turnloom.load_messages`."""

import re
from concurrent.futures import Executor
from typing import Any

from turnloom._catalog.names import corpus_named
from turnloom._catalog.step_builder import StepBuilder
from turnloom._catalog.table_steps import CutStep, FilterStep, across_splits
from turnloom._core.options import check_count
from turnloom._core.threads import Workers
from turnloom._io.finding import split_order
from turnloom._io.storage import PathLike, StorageOptions
from turnloom.builders import Corpus
from turnloom.builders._base.builder import TableBuilder
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.inputs import DataFiles
from turnloom.builders._readers.config import step_options
from turnloom.errors import SettingsError
from turnloom.processing.messages.options import CutOptions, StepOptions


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

    For a chat, this is `load_messages` and then `cut`, each of which is cached by itself.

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
    options |= {"data_dir": data_dir, "data_files": data_files, "cache_dir": cache_dir}
    options |= {"storage_options": storage_options, "token": token, "streaming": streaming}
    workers, (corpus, variant) = Workers.of(num_proc, executor), _corpus(path, name)
    return _loaded(builder_of(corpus, workers, config_name=variant, **options), split, streaming, workers)


def load_messages(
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
    """Read a chat as a table with one row for each message, to look at, filter or join before `cut`.

    Names and private text are still in it.

    Args:
        path, name, data_dir, data_files, split, cache_dir, streaming, num_proc, storage_options, token, executor: As
            for `load_dataset`.
        **options: The corpus's options for reading, such as `encoding` and `keep_columns`.

    Example:
        messages = turnloom.load_messages("slack", data_files="export.zip", split="train")
    """
    options |= {"data_dir": data_dir, "data_files": data_files, "cache_dir": cache_dir}
    options |= {"storage_options": storage_options, "token": token, "streaming": streaming}
    workers, (corpus, variant) = Workers.of(num_proc, executor), _corpus(path, name)
    if not issubclass(corpus, ChatCorpus):
        raise SettingsError(f"The records of {corpus.corpus} are no single messages. Use turnloom.load_dataset.")
    return _loaded(corpus(config_name=variant, **options), split, streaming, workers)


def builder_of(corpus: type[Corpus], workers: Workers, **arguments: Any) -> TableBuilder:
    """That of the corpus, or where a step follows, the step's. The corpus is then read here."""
    later: dict[str, Any] = {
        name: arguments.pop(name) for name in step_options(corpus.BUILDER_CONFIG_CLASS) if name in arguments
    }
    is_chat, streaming = issubclass(corpus, ChatCorpus), arguments.get("streaming", False)
    if is_chat:
        settings, limit = (
            CutOptions(**later, keep_columns=arguments.get("keep_columns", ())),
            arguments.pop("limit", None),
        )
        check_count("limit", limit)
        messages = _loaded(reader := corpus(**arguments), None, streaming, workers)
        cutter = StepBuilder(messages, CutStep.of(messages, settings, limit), None, reader._provenance.is_repeatable)
        return across_splits(cutter, settings.dedupe)
    filters = StepOptions(**later)
    if not (filters.dedupe or filters.assistant or filters.redacted_kinds(corpus._is_private)):
        return corpus(**arguments)
    builder = corpus(**arguments)
    rows, step = _loaded(builder, None, streaming, workers), FilterStep(filters, corpus._is_private)
    return across_splits(StepBuilder(rows, step, None, builder._provenance.is_repeatable), filters.dedupe)


def _corpus(path: str | type[Corpus], name: str | None) -> tuple[type[Corpus], str | None]:
    corpus, variant = corpus_named(path) if isinstance(path, str) else (path, None)
    if name and variant and name != variant:
        raise SettingsError(f"{path} and name={name!r} are two corpora. Leave out one of them.")
    return corpus, name or variant


def _loaded(builder: TableBuilder, split: Any, streaming: bool, workers: Workers) -> Any:
    for expression in split if isinstance(split, list | tuple) else [split]:
        for wanted in re.findall(r"(?:^|\+)\s*(\w+)", expression) if isinstance(expression, str) else ():
            if wanted not in (*builder._file_groups, "all"):
                known = ", ".join(sorted(builder._file_groups, key=split_order))
                raise SettingsError(f"There is no split {wanted}. The files hold {known}.")
    if streaming:
        return builder.as_streaming_dataset(split)
    builder._workers = workers
    builder.download_and_prepare(num_proc=workers.processes if isinstance(builder, Corpus) else None)
    return builder.as_dataset(split)
