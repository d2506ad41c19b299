"""The corpus: its files, and their entries by post."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import mapped, text_lengths
from turnloom._core.counts import skipped
from turnloom._core.options import option
from turnloom._core.ragged import one_chunk
from turnloom._io.files import File
from turnloom._io.parts import Part
from turnloom._io.storage import FULL_DISK
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import own_columns, texts
from turnloom.builders._base.line_parts import json_seam, read_in_parts
from turnloom.builders._readers.arrow_parts import plain_lines
from turnloom.builders._readers.chat_values import as_id
from turnloom.builders._readers.config import ChatConfig
from turnloom.builders._readers.notes import warn
from turnloom.builders._readers.reader import FileGroup, Reader, tally_of
from turnloom.builders._readers.sorting import by_key
from turnloom.builders._readers.values import field
from turnloom.builders.reddit.by_column import plain_entries
from turnloom.builders.reddit.entries import Entry, chats_of, entry_of, placed, table_of
from turnloom.errors import InputError
from turnloom.processing.messages.order import MESSAGES_READ

_ENTRIES_AT_ONCE = 16_384
_MOST_SUBREDDITS = 100_000  # that are counted, to name the largest


@dataclass
class _Config(ChatConfig):
    subreddit: tuple[str, ...] | None = option(None, "Read only these subreddits.")


class RedditBuilder(ChatCorpus):
    """Dumps of Reddit's comments, with their submissions or without, of any size."""

    corpus = "reddit"
    _is_private = False
    BUILDER_CONFIG_CLASS = _Config
    download_hint = "Dumps are files such as RC_2024-01.zst for comments and RS_2024-01.zst for submissions."
    _link_advice = "Pass the dumps of the earlier months too. A sample of comments has few of their parents."

    def _select(self, files: list[File]) -> list[File]:
        """A dump has no suffix but that of its compression."""
        return [file for file in files if file.path.suffix.lower() in ("", *self.suffixes)]

    def _groups(self, files: list[File]) -> list[list[File]]:
        """Threads run across months, and their posts are in other files."""
        return [files]

    def _chat_tables(self, readers: Sequence[Reader]) -> Iterator[pa.Table]:
        """Threads interleave, so the entries are sorted by post on disk, and only some posts are in memory."""
        chats = 0
        try:
            for entries in by_key(self._wanted(readers), "key"):
                table = chats_of(entries, chats, tally_of(readers[0]).counts)
                chats = table["chat"][-1].as_py() + 1
                yield table
        except OSError as error:
            if error.errno not in FULL_DISK:
                raise
            raise InputError(
                f"{readers[0].file.name} could not be sorted in the temporary folder ({error.strerror}). "
                "Set TMPDIR to a disk with more room, or read less with --subreddit."
            ) from error

    def _wanted(self, readers: Sequence[Reader]) -> Iterator[pa.Table]:
        wanted, seen = {_plain(name) for name in self.config.subreddit or ()}, Counter[str]()
        for reader in readers:
            for entries in self._entries(reader):
                if wanted:
                    names = mapped(entries["subreddit"], _plain)
                    for name, number in (own.values() for own in pc.value_counts(names).to_pylist()):
                        if name in wanted or name in seen or len(seen) < _MOST_SUBREDDITS:
                            seen[name] += number
                    entries = entries.filter(pc.is_in(names, texts(sorted(wanted))))
                    for count in (MESSAGES_READ, skipped("other subreddit")):
                        tally_of(reader).counts.add(count, len(names) - len(entries))
                yield entries.drop_columns("subreddit")
        if seen and (absent := wanted - seen.keys()):
            largest = ", ".join(name for name, _ in seen.most_common(5))
            problem = f"There is no subreddit {' or '.join(sorted(absent))}. Check --subreddit. The largest: {largest}."
            if absent == wanted:
                raise InputError(f"{readers[0].file.name}: {problem}")
            warn(readers[0], problem)

    def _entries(self, reader: Reader) -> Iterator[pa.Table]:
        if (seam := json_seam(reader.file, reader.encoding)) is None:
            return _by_record(reader, self.config)
        parts = read_in_parts(_read_part, FileGroup.of(reader), reader.file, seam, self._workers)
        return itertools.chain.from_iterable(parts)


def _read_part(group: FileGroup) -> list[pa.Table]:
    [reader], config = group.readers(), group.config
    assert isinstance(reader.file, Part)
    assert isinstance(config, _Config)
    lines = None if own_columns(config) or config.columns else plain_lines(reader.file)
    entries = plain_entries(lines) if lines else None
    if entries is None or (config.subreddit and not text_lengths(entries["subreddit"]).all()):
        return list(_by_record(reader, config))
    columns = {name: one_chunk(entries[name]) for name in entries.column_names if name != "subreddit"}
    table = placed(columns, reader, reader.file.lines_before + 1 + np.arange(len(entries)))
    return [table.append_column("subreddit", entries["subreddit"])]


def _by_record(reader: Reader, config: _Config) -> Iterator[pa.Table]:
    def parse(record: Any) -> tuple[Entry, str | None]:
        subreddit = as_id(field(record, "subreddit"), "subreddit") if config.subreddit else None
        return entry_of(record, reader, config), subreddit

    records = reader.json(parse, inside=["data"])
    while found := list(itertools.islice(records, _ENTRIES_AT_ONCE)):
        entries, subreddits = zip(*found, strict=True)
        yield table_of(entries, reader, config).append_column("subreddit", texts(subreddits))


def _plain(subreddit: str) -> str:
    return subreddit.lower().strip("/ ").removeprefix("r/")
