"""Dumps of Reddit's comments and submissions, as Pushshift and its successors publish them."""

import contextlib
import itertools
import marshal
import operator
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from turnloom._core.counts import counted, skipped
from turnloom._core.options import option
from turnloom._io.files import File
from turnloom.builders._shared.chats.base import ChatCorpus
from turnloom.builders._shared.chats.config import ChatConfig
from turnloom.builders._shared.chats.message import ChatLog
from turnloom.builders._shared.chats.reddit import RedditEntry, chat_of, entry_of, message_of
from turnloom.builders._shared.chats.values import as_id
from turnloom.builders._shared.notes import warn
from turnloom.builders._shared.reader import Reader, tally_of
from turnloom.builders._shared.values import field
from turnloom.errors import InputError

__all__ = ["RedditBuilder"]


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

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        """Threads interleave, so the entries are sorted by post on disk, and only one post is in memory."""
        try:
            # With no name, the database is a temporary file. A stream may go on in another thread.
            with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as database:
                database.execute("CREATE TABLE entries (post, entry)")
                database.executemany("INSERT INTO entries VALUES (?, ?)", self._stored(readers))
                stored = database.execute("SELECT post, entry FROM entries ORDER BY length(post), post, rowid")
                for _, rows in itertools.groupby(stored, operator.itemgetter(0)):
                    entries = [marshal.loads(entry) for _, entry in rows]
                    messages = [message_of(RedditEntry(*entry), readers[file], line) for file, line, *entry in entries]
                    yield chat_of(entries[0][2], messages, tally_of(readers[0]).counts)
        except sqlite3.OperationalError as error:
            raise InputError(
                f"{readers[0].file.name} could not be sorted in the temporary folder ({error}). "
                "Set TMPDIR to a disk with more room, or read less with --subreddit."
            ) from error

    def _stored(self, readers: Sequence[Reader]) -> Iterator[tuple[bytes, bytes]]:
        wanted = {_plain(name) for name in self.config.subreddit or ()}
        seen: Counter[str] = Counter()

        def parse(record: Any) -> RedditEntry | None:
            if not wanted:
                return entry_of(record)
            name = _plain(as_id(field(record, "subreddit"), "subreddit"))
            if name in wanted or name in seen or len(seen) < 100_000:
                seen[name] += 1
            if name in wanted:
                return entry_of(record)
            reader.count(counted("messages read"))
            reader.count(skipped("other subreddit"))
            return None

        for number, reader in enumerate(readers):
            for entry in reader.json(parse, inside=["data"]):
                yield entry.post.encode(errors="replace"), marshal.dumps((number, reader.line, *entry))
        if seen and (absent := wanted - seen.keys()):
            largest = ", ".join(name for name, _ in seen.most_common(5))
            problem = f"There is no subreddit {' or '.join(sorted(absent))}. Check --subreddit. The largest: {largest}."
            if absent == wanted:
                raise InputError(f"{readers[0].file.name}: {problem}")
            warn(readers[0], problem)


def _plain(subreddit: str) -> str:
    return subreddit.lower().strip("/ ").removeprefix("r/")
