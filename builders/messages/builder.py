"""The corpus: which files are one chat, and who reads their records."""

import contextlib
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from turnloom._cache.reports import Tally
from turnloom._io.files import File
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.chat_log import tables_of_logs, texts
from turnloom.builders._base.signatures import head_of, lookalikes
from turnloom.builders._readers.chat_values import as_kept
from turnloom.builders._readers.notes import inform, warn
from turnloom.builders._readers.reader import Reader, tally_of
from turnloom.builders._readers.values import plain_name
from turnloom.builders.discord.exporter import is_discord_csv, read_discord_csv
from turnloom.builders.messages import meta
from turnloom.builders.messages.by_column import column_cells
from turnloom.builders.messages.by_record import RecordCells
from turnloom.builders.messages.choosing import MessagesConfig, choose, is_mapped, kept_among, spellings_of
from turnloom.builders.messages.records import Record, columns_of, records_of
from turnloom.builders.messages.table import messages_of
from turnloom.builders.reddit import entries as reddit
from turnloom.errors import InputError
from turnloom.processing.messages.roles import names_an_assistant, roles_in

_SAMPLE = 200
_OWN_CORPORA = ("slack", "discord", "telegram", "convokit")


class MessagesBuilder(ChatCorpus):
    """Any CSV, JSON, Excel or Parquet file with a message in each row, and Messenger's and Instagram's exports."""

    corpus = "messages"
    suffixes = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".xlsx")
    BUILDER_CONFIG_CLASS = MessagesConfig
    download_hint = "It is your own table of messages."
    _link_advice = (
        "Check --reply-column, --id-column, --conversation-column and --time-column. If the column holds speakers, "
        "pass it as --addressee-column. To read the file without links, pass --reply-column ''."
    )

    def _select(self, files: list[File]) -> list[File]:
        """Meta's export has a file for all else that an account did."""
        files = [file for file in super()._select(files) if not file.path.name.startswith("~$")]  # Excel's locks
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

    def _has_roles(self) -> bool:
        """By the first records, since a stream's columns are settled before it is read."""
        reader = Reader(self._splits[self._first_split][0], self._first_split, self.config, Tally())
        names: list[str | None] = []
        with contextlib.suppress(InputError):
            for _, record in itertools.islice(records_of(reader, self.config), _SAMPLE):
                if isinstance(record, Record):
                    places = choose(record.keys, spellings_of(self.config)) | kept_among(record.keys, self.config)
                    at = places.get("role", places.get("speaker"))
                    names.append(None if at is None else as_kept(record.value(at)))
        return names_an_assistant(roles_in(texts(names)))

    def _chat_tables(self, readers: Sequence[Reader]) -> Iterator[pa.Table]:
        reader, config, counts = readers[0], self.config, tally_of(readers[0]).counts
        records = records_of(reader, config)
        first = list(itertools.islice(records, 1))
        sample = next((record.as_dict() for _, record in first if isinstance(record, Record)), {})
        keys = {plain_name(key) for key in sample}
        records = itertools.chain(first, records)
        # Some exporters' tables need more than their columns' names. A user who names columns knows better.
        may_guess = not is_mapped(config)
        if len(readers) > 1 or (may_guess and meta.has_keys(keys)):
            inform(reader, "read as Messenger's or Instagram's export.")
            yield from tables_of_logs([meta.chat_of(readers, config)], config, counts)
        elif may_guess and is_discord_csv(keys):
            inform(reader, "read as DiscordChatExporter's CSV.")
            yield from tables_of_logs([read_discord_csv(readers, config)], config, counts)
        elif may_guess and reddit.is_entry(sample):
            inform(reader, "read as Reddit's comments. For a dump that is larger than memory, pass --corpus reddit.")
            yield from _reddit_posts(reader, records, config)
        else:
            columns = columns_of(reader, config)
            if cells := (columns and column_cells(*columns, config)) or RecordCells(reader, config).read(records):
                yield messages_of(cells, reader, config)
            if may_guess and (other := "".join(lookalikes(reader.file, config.encoding))) in _OWN_CORPORA:
                warn(reader, f"this looks like a file of {other}, whose replies and notices need --corpus {other}.")


def _reddit_posts(reader: Reader, records: Iterator[tuple[int, Any]], config: MessagesConfig) -> Iterator[pa.Table]:
    found = reader.records(records, lambda record: reddit.entry_of(record.as_dict(), reader, config), reader.unit)
    if entries := list(found):
        yield reddit.chats_of(reddit.table_of(entries, reader, config), 0, tally_of(reader).counts)
