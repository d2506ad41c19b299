"""The base of the chat corpora. A subclass turns its format into chats; everything after that is shared."""

import functools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import datasets

from turnloom._core.counts import Counts, counted
from turnloom._io.files import File
from turnloom._io.finding import split_by_name, split_order
from turnloom._io.own_files import HIDDEN
from turnloom._io.reports import Tally
from turnloom.builders._shared.chats.assistants import Roll
from turnloom.builders._shared.chats.config import ChatConfig
from turnloom.builders._shared.chats.linking import FROM_MISSING, RESOLVED, TO_LATER, TO_MISSING
from turnloom.builders._shared.chats.message import ChatLog
from turnloom.builders._shared.chats.names import anonymous_file_name
from turnloom.builders._shared.chats.rows import ChatRows
from turnloom.builders._shared.chats.turns import ChatTurns
from turnloom.builders._shared.corpus import DIALOGUE, Corpus, Example
from turnloom.builders._shared.inputs import Request, check_are_train
from turnloom.builders._shared.notes import warn
from turnloom.builders._shared.reader import FileGroup, Reader
from turnloom.errors import SettingsError

_log = logging.getLogger("turnloom")
_SURE_SPLIT = re.compile(r"(?i)(?<![a-z])(train|valid|validation)(?![a-z])")


class ChatCorpus(Corpus):
    columns = {**DIALOGUE, "thread": datasets.Value("int64")}
    BUILDER_CONFIG_CLASS = ChatConfig

    _is_private = True  # somebody's own chats, and no published corpus
    _link_advice = "The export may lack the messages that are replied to: export the whole chat, or pass --linked-only."

    def __init__(self, **arguments: Any) -> None:
        self._divided = False
        super().__init__(**arguments)
        if self.config.split_fractions and not self._divided:
            raise SettingsError(
                f"--split-fractions divides a corpus with no splits, but the files are {', '.join(self._splits)}. "
                "Leave the option out, or pass the files of one split without naming it."
            )

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        """The chats in one group of files."""
        raise NotImplementedError

    def read(self, reader: Reader) -> Iterator[Example]:
        return self._read_group(FileGroup.of(reader))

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
        if len(splits) > 1:
            return splits
        [files] = splits.values()
        if not self._is_bare_list and len(by_names := self._by_names(files)) > 1:
            return by_names
        self._divided = bool(self.config.split_fractions)
        return dict.fromkeys(self.config.shares(), files) or splits

    def _read_group(self, group: FileGroup) -> Iterator[Example]:
        split, tally, config = group.split, group.tally, self.config
        # Divided files are read once for each split. What belongs to no thread is counted only in the first.
        shared = Tally(notes=tally.notes) if self._divided and split != next(iter(self._splits)) else tally
        group_number = self._group_numbers.get(group.files[0], 0)
        if self._other_files and not group_number:
            shared.counts[counted("files passed over")] += self._other_files
        roll, seen = group.memory.setdefault("roll", Roll(config.assistant)), group.memory.setdefault("seen", set())
        for number, chat in enumerate(self._chats(group._replace(tally=shared).readers())):
            if chat.messages:
                assistants = roll.speakers_in(chat) if config.assistant else ()
                turns = ChatTurns(chat, config, assistants, config.redacted_kinds(self._is_private), shared.counts)
                yield from ChatRows(chat, turns, (group_number, number), config, split).rows(tally.counts, seen)
        if shared is not tally:  # a stream may be of this split alone
            self._review(group._replace(tally=shared))
        if shared.counts[counted("messages read")]:
            tally.first_rejected = None  # the files could be read, even if they gave this split no row

    @property
    def _reads_in_one_piece(self) -> bool:
        return super()._reads_in_one_piece or self.config.dedupe or bool(self.config.assistant)

    def _check_split(self, split: str, memory: dict[str, Any]) -> None:
        if "roll" in memory and split == min(self._splits, key=split_order):  # a test file may lack someone
            memory["roll"].check()

    def _public_options(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"assistant": [HIDDEN] * len(self.config.assistant)}

    def _public_name(self, address: str, number: int) -> str:
        return anonymous_file_name(address, number) if self._is_private else address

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
