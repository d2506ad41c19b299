"""The base of the corpora whose rows are messages. A subclass turns its format into chats."""

import functools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from turnloom._cache.reports import Reports
from turnloom._core.arrow import slices, text_lengths, with_columns
from turnloom._core.counts import Counts, counted
from turnloom._core.options import flag
from turnloom._core.ragged import numbers
from turnloom._core.tables import MESSAGES
from turnloom._io.files import File
from turnloom._io.finding import split_by_name
from turnloom.builders._base.chat_log import ChatLog, own_columns, tables_of_logs
from turnloom.builders._base.corpus import Corpus, Example
from turnloom.builders._base.inputs import Request, check_are_train
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import FileGroup, Reader, tally_of
from turnloom.errors import SettingsError
from turnloom.processing.messages.link import FROM_MISSING, RESOLVED, TO_LATER, TO_MISSING
from turnloom.processing.messages.pipeline import settled
from turnloom.processing.messages.table import completed

_log = logging.getLogger("turnloom")
_OTHER_BYTES = 200  # about what a message takes beside its text
_SURE_SPLIT = re.compile(r"(?i)(?<![a-z])(train|valid|validation)(?![a-z])")


class ChatCorpus(Corpus):
    columns = MESSAGES
    BUILDER_CONFIG_CLASS = ChatConfig

    _is_private = True
    _keeps_names = False  # unless `keep_names` says otherwise
    _keeps_bots = False  # as responses, unless `drop_bots` does
    _link_advice = "The export may lack the messages that are replied to: export the whole chat, or pass --linked-only."

    def __init__(self, **arguments: Any) -> None:
        if type(self).read is not ChatCorpus.read:
            raise SettingsError(
                f"{type(self).__name__}.read would not be called, since a chat is read whole. Map or filter what "
                "turnloom.load_messages gives, and pass that to turnloom.cut."
            )
        super().__init__(**arguments)

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        """The chats in one group of files."""
        raise NotImplementedError

    def _chat_tables(self, readers: Sequence[Reader]) -> Iterator[pa.Table]:
        """The same as tables of whole chats, with `chat` from 0, `parents` and `in_order`. Others may be left out."""
        return tables_of_logs(self._chats(readers), self.config, tally_of(readers[0]).counts)

    def _has_roles(self) -> bool:
        """Whether the files say who the assistant is."""
        return False

    def _trace(self, expression: Any, reports: Reports) -> None:
        has_roles = reports.is_stream and self._has_roles()
        self._provenance = replace(
            self._provenance, has_roles=has_roles, keeps_names=self._keeps_names, keeps_bots=self._keeps_bots
        )
        super()._trace(expression, reports)

    def read(self, reader: Reader) -> Iterator[Example]:
        return (row for table in self._record_tables(FileGroup.of(reader)) for row in table.to_pylist())

    def _columns(self) -> dict[str, Any]:
        return self.columns | dict.fromkeys(own_columns(self.config), datasets.Value("string"))

    def _get_examples_iterable_for_split(self, split_generator: Any) -> Any:
        """A stream of tables, which `cut` reads with no Python object for a message."""
        return datasets.ArrowBasedBuilder._get_examples_iterable_for_split(self, split_generator)

    def _find(self, requests: list[Request], *how: Any) -> dict[str, list[File]]:
        self._is_bare_list = len(requests) > 1 and requests[0].split is None  # which is train, as in `datasets`
        return super()._find(requests, *how)

    def _split_of(self, path: PurePosixPath) -> str | None:
        return None  # dev and test are everyday names for a channel, so `_regroup` judges all names together

    def _naming_parts(self, path: PurePosixPath) -> Sequence[str]:
        """Those that may name a split. Exporters put spaces into the names that they make of a chat's title."""
        return [part for part in path.parts if " " not in part]

    def _by_names(self, files: list[File]) -> dict[str, list[File]]:
        """Names give splits only if one has a word that is seldom a channel's name."""
        paths = {file: PurePosixPath(*self._naming_parts(file.path)) for file in files}
        named = {file: split_by_name(path) for file, path in paths.items()}
        if set(named.values()) <= {None, "train"} or not any(_SURE_SPLIT.search(str(path)) for path in paths.values()):
            return {}
        check_are_train([file for file in files if named[file] is None], "train" in named.values())
        splits: dict[str, list[File]] = {}
        for file, split in named.items():
            splits.setdefault(split or "train", []).append(file)
        return splits

    def _regroup(self, splits: dict[str, list[File]]) -> dict[str, list[File]]:
        if len(splits) > 1 or self._is_bare_list:
            return splits
        by_names = self._by_names(*splits.values())
        return by_names if len(by_names) > 1 else splits

    def _record_tables(self, group: FileGroup, start: int = 0, stop: int | None = None) -> Iterator[pa.Table]:
        tally, schema = group.tally, self.info.features.arrow_schema
        group_number = self._group_numbers.get(group.files[0], 0)
        tally.counts.add(counted("files passed over"), 0 if group_number else self._other_files)
        for chats in self._chat_tables(group.readers()) if stop != 0 else ():
            messages = settled(completed(chats), tally.counts)[: None if stop is None else stop - tally.rows]
            absent = {name: pa.nulls(len(messages)) for name in schema.names if name not in messages.column_names}
            messages = with_columns(messages, chat=numbers(messages["chat"]) + (group_number << 32), **absent)
            group.memory.update({name: True for name in schema.names if messages[name].null_count < len(messages)})
            for rows in slices(text_lengths(messages["text"]) + _OTHER_BYTES):
                tally.rows += rows.stop - rows.start
                # A slice of over 2 GB of text could not be cast.
                part = messages.take(np.arange(rows.start, rows.stop)) if messages.nbytes >> 30 else messages[rows]
                yield part.select(schema.names).cast(schema)
            if tally.rows == stop:
                return

    @property
    def _reads_in_one_piece(self) -> bool:
        return super()._reads_in_one_piece or bool(own_columns(self.config))

    def _check_split(self, split: str, memory: dict[str, Any]) -> None:
        absent = [name for name in own_columns(self.config) if name not in memory]
        if absent and split == self._first_split:  # a test file may lack its labels
            raise SettingsError(f"No message of {split} has a value for {absent[0]!r}. Check {flag('keep_columns')}.")

    def _review(self, group: FileGroup) -> None:
        resolved, links = _resolved(group.tally.counts)
        if resolved < links / 2:
            problem = f"{links - resolved:,} of {links:,} reply links could not be resolved, so those replies are lost."
            warn(group.readers()[0], f"{problem} {self._link_advice}")

    def _log_counts(self, split: str, counts: Counts) -> None:
        resolved, links = _resolved(counts)
        if links:
            share = f"{resolved:,} of {links:,} reply links resolved ({100 * resolved // links}%)"
            _log.info("Reading %s: %s.", split, share)
        super()._log_counts(split, counts)

    @functools.cached_property
    def _group_numbers(self) -> dict[File, int]:
        """By each group's first file, and across splits."""
        files = dict.fromkeys(group[0] for groups in self._file_groups.values() for group in groups)
        return {file: number for number, file in enumerate(files)}


def _resolved(counts: Counts) -> tuple[int, int]:
    """How many of the links that the files give lead to an earlier message, and how many they give."""
    return counts[RESOLVED], sum(counts[key] for key in (RESOLVED, TO_LATER, TO_MISSING, FROM_MISSING))
