"""The corpus: which files are one chat, and who reads their records."""

import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from turnloom._io.files import File
from turnloom.builders._shared.chats import reddit
from turnloom.builders._shared.chats.base import ChatCorpus
from turnloom.builders._shared.chats.discord import is_discord_csv, read_discord_csv
from turnloom.builders._shared.chats.message import ChatLog, Message
from turnloom.builders._shared.lookalikes import head_of, lookalikes
from turnloom.builders._shared.notes import inform, warn
from turnloom.builders._shared.reader import Reader, tally_of
from turnloom.builders._shared.values import plain_name
from turnloom.builders.messages import meta
from turnloom.builders.messages.choosing import MessagesConfig, is_mapped
from turnloom.builders.messages.records import Record, records_of
from turnloom.builders.messages.table import Table

_OWN_CORPORA = ("slack", "discord", "telegram", "convokit")


class MessagesBuilder(ChatCorpus):
    """Any CSV, JSON or Parquet file with a message in each row, and Messenger's and Instagram's exports."""

    corpus = "messages"
    suffixes = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
    BUILDER_CONFIG_CLASS = MessagesConfig
    download_hint = "It is your own table of messages."
    _link_advice = (
        "Check --reply-column, --id-column, --conversation-column and --time-column. If the column holds speakers, "
        "pass it as --addressee-column. To read the file without links, pass --reply-column ''."
    )

    def _select(self, files: list[File]) -> list[File]:
        """Meta's export has a file for all else that an account did."""
        files = super()._select(files)
        return [file for file in files if self._is_meta(file)] or files

    def _groups(self, files: list[File]) -> list[list[File]]:
        """Meta parts a long chat into message_1.json, message_2.json and so on."""
        groups: dict[object, list[File]] = {}
        for file in files:
            is_part = file.path.name.startswith("message_") and self._is_meta(file)
            groups.setdefault(posixpath.dirname(file.name) if is_part else file, []).append(file)
        return list(groups.values())

    def _is_meta(self, file: File) -> bool:
        is_named_so = re.search(r"_\d+\.json$|^message\.json$", file.path.name)
        return bool(is_named_so and meta.SIGN.search(head_of(file, self.config.encoding) or ""))

    def _chats(self, readers: Sequence[Reader]) -> Iterator[ChatLog]:
        reader, config = readers[0], self.config
        records = records_of(reader, config)
        first = list(itertools.islice(records, 1))
        sample = next((record.as_dict() for _, record in first if isinstance(record, Record)), {})
        keys = {plain_name(key) for key in sample}
        records = itertools.chain(first, records)
        # Some exporters' tables need more than their columns' names. A user who names columns knows better.
        may_guess = not is_mapped(config)
        if len(readers) > 1 or (may_guess and meta.has_keys(keys)):
            inform(reader, "read as Messenger's or Instagram's export.")
            yield meta.chat_of(readers)
        elif may_guess and is_discord_csv(keys):
            inform(reader, "read as DiscordChatExporter's CSV.")
            yield read_discord_csv(readers)
        elif may_guess and reddit.is_entry(sample):
            inform(reader, "read as Reddit's comments. For a dump that is larger than memory, pass --corpus reddit.")
            yield from _reddit_posts(reader, records)
        else:
            yield from Table(reader, config).chats(records)
            if may_guess and (other := "".join(lookalikes(reader.file, config.encoding))) in _OWN_CORPORA:
                warn(reader, f"this looks like a file of {other}, whose replies and notices need --corpus {other}.")


def _reddit_posts(reader: Reader, records: Iterator[tuple[int, Any]]) -> Iterator[ChatLog]:
    posts: defaultdict[str, list[Message]] = defaultdict(list)
    for entry in reader.records(records, lambda record: reddit.entry_of(record.as_dict()), reader.unit):
        posts[entry.post].append(reddit.message_of(entry, reader, reader.line))
    for post in sorted(posts, key=lambda post: (len(post), post)):
        yield reddit.chat_of(post, posts.pop(post), tally_of(reader).counts, reader.unit)
