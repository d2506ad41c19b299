"""The base of every corpus: what it says of one file format."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import datasets
import pyarrow as pa

from turnloom._cache.provenance import Provenance
from turnloom._cache.reports import Reports, Tally
from turnloom._core.hashing import code_digest, digest
from turnloom._core.options import flag, options_of
from turnloom._core.tables import DIALOGUE
from turnloom._io.files import File
from turnloom._io.finding import split_by_name, split_order
from turnloom._io.permissions import openness
from turnloom._io.storage import PathLike, StorageOptions, cache_root, writing_cache
from turnloom.builders._base.batches import completed, tables_of
from turnloom.builders._base.builder import NumberedGroups, TableBuilder
from turnloom.builders._base.cards import card_text, describe
from turnloom.builders._base.inputs import BY_NAME, DataFiles, Finder, Request, as_arguments, input_files, requests_of
from turnloom.builders._base.signatures import lookalike_hint, lookalikes
from turnloom.builders._base.stray_digits import watching_for_digits
from turnloom.builders._readers.config import CorpusConfig, step_options
from turnloom.builders._readers.dialects import Layout, Quoting
from turnloom.builders._readers.notes import log_notes, name_unread_keys
from turnloom.builders._readers.reader import FileGroup, LineError, Reader, rows_of, unit_of
from turnloom.builders._readers.tables import TableRow
from turnloom.errors import InputError, SettingsError
from turnloom.processing.messages.file_names import anonymous_file_name

Example = dict[str, Any]

_FEW_RECORDS = 10
_PARSING_CODE = ("_core", "_io", "builders", "processing.messages", "processing.conversations")


def numbered(reader: Reader, rows: Iterable[Example]) -> Iterator[Example]:
    """With an `id` and a `source`, unless a row has its own."""
    return ({"id": str(number), "source": reader.source, **row} for number, row in enumerate(rows))


class Corpus(TableBuilder):
    """One file format, as a `datasets` builder. Subclass it, and pass the class to `turnloom.load_dataset`.

    Attributes:
        corpus: Its name, for the cache and the manifest.
        columns: The features of the rows. The default is the core dialogue columns.
        suffixes: Those of the files to take from a folder or an archive.
        two_party: Two people take turns, so `read` leaves out `speakers`, `addressees` and `reply_to`.
        download_hint: A sentence on how to get the files, for when none are given.
        BUILDER_CONFIG_CLASS: A dataclass that extends `CorpusConfig` with options. `self.config` is its instance.

    Example:
        class Faq(turnloom.Corpus):
            corpus, suffixes, two_party = "faq", (".csv",), True

            def read(self, reader):
                return reader.table(lambda row: {"utterances": [row["Q"], row["A"]]}, ["Q", "A"])
    """

    corpus: ClassVar[str]
    columns: ClassVar[dict[str, Any]] = DIALOGUE
    suffixes: ClassVar[tuple[str, ...]] = (".json", ".jsonl", ".ndjson")
    two_party: ClassVar[bool] = False
    download_hint: ClassVar[str] = ""
    BUILDER_CONFIG_CLASS: ClassVar[type[CorpusConfig]] = CorpusConfig

    _variants: ClassVar[tuple[str, ...]] = ()  # what `name` may be
    _needs_variant: ClassVar[bool] = False
    _may_end_in_digits: ClassVar[bool] = False
    _is_private: ClassVar[bool] = False  # somebody's own chats, and no published corpus

    def __init__(
        self,
        *,
        config_name: str | None = None,
        data_files: DataFiles = None,
        data_dir: PathLike | None = None,
        cache_dir: PathLike | None = None,
        storage_options: StorageOptions = None,
        token: str | bool | None = None,
        streaming: bool = False,
        **options: Any,
    ) -> None:
        self._check_arguments(config_name, options)
        self.config = self.BUILDER_CONFIG_CLASS(name=config_name or "default", **options)
        names = [spec.name for spec in options_of(type(self.config))]
        options = {name: getattr(self.config, name) for name in names if name not in step_options(type(self.config))}
        if token is not None:
            storage_options = {"hf": {"token": token}, **(storage_options or {})}
        cache, requests = cache_root(cache_dir), requests_of(data_files, data_dir)
        self._published = not requests
        self._splits = self._find(requests, storage_options, cache, streaming)
        used = {split: files + self._companions for split, files in self._splits.items()}
        inputs = input_files(used, self._public_name, hashed=not streaming)
        paths = {split: [file.name for file in files] for split, files in used.items()}
        key = digest(inputs, paths, options, streaming, card_text(self.corpus), code_digest(_PARSING_CODE, type(self)))
        groups = {
            split: [own + self._companions for own in self._groups(files)] for split, files in self._splits.items()
        }
        request = {
            "corpus": "/".join(filter(None, [f"{type(self).__module__}:{type(self).__qualname__}", config_name])),
            "data": as_arguments(requests, self._splits),
        }
        allowed = openness(file.address for file in inputs)
        loaded = [request.loaded for request in requests if request.loaded]
        for rows in loaded:
            allowed &= rows.openness
        provenance = Provenance(
            options=options,
            inputs=inputs,
            cache=cache,
            request=request,
            openness=allowed,
            is_private=self._is_private or bool(loaded),
            is_repeatable=not loaded,
        ).without_names()
        with writing_cache(cache):
            super().__init__(self.corpus, config_name, groups, options, provenance, key)

    def read(self, reader: Reader) -> Iterator[Example]:
        """Yield the rows of one file, as dicts with the keys of `columns`.

        Args:
            reader: The file. `id` and `source` may be left out of a row: they default to its number and its line.
        """
        raise NotImplementedError

    # Steps that a corpus with an unusual layout overrides.

    def _addresses(self) -> Sequence[str]:
        """Where the publisher's files are downloaded from."""
        return ()

    def _select(self, files: list[File]) -> list[File]:
        """The corpus's files among those of a folder or archive."""
        return [file for file in files if file.path.name.lower().endswith(self.suffixes)]

    def _split_of(self, path: PurePosixPath) -> str | None:
        return split_by_name(path)

    def _regroup(self, splits: dict[str, list[File]]) -> dict[str, list[File]]:
        """The splits, where the user named none and one file feeds several."""
        return splits

    def _is_companion(self, file: File) -> bool:
        """Whether a file belongs to no split, and is read beside each of the others, as a list of ids is."""
        return False

    def _groups(self, files: list[File]) -> list[list[File]]:
        """Files that must be read together. Each group is one shard of the stream."""
        return [[file] for file in files]

    def _read_group(self, group: FileGroup) -> Iterator[Example]:
        for reader in group.only([file for file in group.files if file not in self._companions]).readers():
            yield from numbered(reader, self.read(reader))

    def _tables_in_parts(self, group: FileGroup) -> Iterator[pa.Table]:
        """The rows of `_read_group` by a faster way, where the format has one."""
        return self._record_tables(group)

    def _review(self, group: FileGroup) -> None:
        """Add notes on what the counts show, once a group is read as far as it will be."""

    def _check_split(self, split: str, memory: dict[str, Any]) -> None:
        """Raise an error for what shows only when all groups are read."""

    def _columns(self) -> dict[str, Any]:
        return self.columns

    def _public_name(self, address: str, number: int) -> str:
        """An input's address, less what must not reach a manifest."""
        return anonymous_file_name(address, number) if self._is_private else address

    # How those steps are put together.

    def _find(
        self, requests: list[Request], options: StorageOptions, cache: Path, streaming: bool
    ) -> dict[str, list[File]]:
        requests = requests or [Request(address, BY_NAME) for address in self._addresses()]
        if not requests:
            hint = f"{self.download_hint} Pass the files with --data.".lstrip()
            raise SettingsError(f"{self._label} has no direct download. {hint}")
        companions: dict[File, None] = {}

        def without_companions(files: list[File]) -> list[File]:
            companions.update(dict.fromkeys(filter(self._is_companion, files)))
            return [file for file in files if file not in companions]

        choices = (
            lambda files: self._select(without_companions(files)),
            self._split_of,
            lambda file: lookalikes(file, self.config.encoding),
        )
        card_config = None if self.config.name in ("default", *self._variants) else self.config.name
        finder = Finder(self._label, *choices, options, cache, streaming, self._published, card_config)
        found = {split: own for split, files in finder.splits(requests).items() if (own := without_companions(files))}
        if not found:
            raise InputError(f"{next(iter(companions)).name} holds no dialogues. Pass the folder of the whole corpus.")
        self._companions = list(companions)
        self._other_files = len(finder.passed_over)
        return found if any(request.split for request in requests) else self._regroup(found)

    def _companion_readers(self, reader: Reader) -> list[Reader]:
        return FileGroup.of(reader).only(self._companions).readers()

    def _read_table(self, reader: Reader, parse: Callable[[TableRow], Any], layout: Layout) -> Iterator[Any]:
        return reader.records(rows_of(reader, layout, self._quoting), parse, unit_of(reader))

    @property
    def _quoting(self) -> Quoting:
        """For a corpus with `--quoting`. In a publisher's own files, quotation marks are text."""
        return "none" if self._published else self.config.quoting

    @property
    def _first_split(self) -> str:
        return min(self._splits, key=split_order)

    def _starts_readably(self) -> bool:
        split = self._first_split
        group = FileGroup(self._file_groups[split][0], split, self.config, Tally(), {})
        try:
            return bool(next(self._record_tables(group, stop=1), None))
        except InputError as error:
            return isinstance(error, LineError)

    def _first_file(self, split: str) -> str:
        return self._splits[split][0].name

    def _info(self) -> datasets.DatasetInfo:
        return describe(self.corpus, datasets.Features(self._columns()))

    def _record_tables(self, group: FileGroup, start: int = 0, stop: int | None = None) -> Iterator[pa.Table]:
        def rows() -> Iterator[Example]:
            for row in itertools.islice(self._read_group(group), start, stop):
                yield row
                group.tally.rows += 1

        return tables_of(rows(), self.info.features.arrow_schema, self.two_party)

    def _accepted(self, plain: pa.Table, group: FileGroup) -> pa.Table:
        """Count the rows that Arrow read, and give them the columns of those that `read` yields."""
        group.tally.rows += len(plain)
        return completed(plain, self.info.features.arrow_schema, self.two_party)

    def _tables(self, split: str, groups: NumberedGroups, reports: Reports) -> Iterator[pa.Table]:
        wanted, memory = self.config.limit, dict[str, Any]()
        # A subclass that overrides a corpus's `read` may need a whole file, and must not be passed over for Arrow.
        is_overridden = sum("read" in vars(cls) for cls in type(self).__mro__ if cls is not Corpus) > 1
        may_cut = not (is_overridden or self._reads_in_one_piece or self.config.columns or reports.is_stream)
        for number, files in groups:
            with reports.recording(split, number) as tally:
                group = FileGroup(files, split, self.config, tally, memory)
                try:
                    tables = self._tables_in_parts(group) if may_cut else self._record_tables(group, stop=wanted)
                    yield from watching_for_digits(tables, group) if self._may_end_in_digits else tables
                    if not tally.rows and tally.first_rejected:
                        raise InputError(f"{tally.first_rejected}. No other record could be read either.")
                    if tally.unreadable > max(tally.rows, tally.records, _FEW_RECORDS) and tally.rows != wanted:
                        raise InputError(
                            f"{tally.first_rejected}. With {tally.unreadable:,} such records, most of the file would "
                            "be skipped. Mend them or take them out, or check --corpus and --encoding."
                        )
                except InputError as error:
                    # Where other records can be read, the file is not of another format.
                    is_readable = tally.rows or isinstance(error, LineError)
                    hint = "" if is_readable else self._hint(files[0])
                    raise InputError(f"{error}{hint}") from error.__cause__
                name_unread_keys(group.readers()[0])
                self._review(group)
            if reports.is_stream:
                log_notes(tally.notes)
            if reports.folder is None:
                self._log_counts(split, tally.counts)
            wanted = wanted and wanted - tally.rows
        if wanted != 0:
            self._check_split(split, memory)

    def _hint(self, file: File) -> str:
        return lookalike_hint(file, self.config.encoding, self._label, self.config.columns)

    @property
    def _label(self) -> str:
        return self.corpus if self.config.name == "default" else f"{self.corpus}/{self.config.name}"

    def _check_arguments(self, name: str | None, options: dict[str, Any]) -> None:
        for later in options.keys() & step_options(self.BUILDER_CONFIG_CLASS):
            raise SettingsError(
                f"{later} is for a step after reading. Pass it to turnloom.load_dataset or turnloom.cut."
            )
        # A corpus with no variants of its own may have the configs of a Hub card.
        if self._variants and name not in self._variants and (name not in (None, "default") or self._needs_variant):
            known = ", ".join(f"{self.corpus}/{variant}" for variant in self._variants)
            raise SettingsError(f"{self.corpus}{f'/{name}' if name else ''} is not a corpus. Choose from {known}.")
        names = [spec.name for spec in options_of(self.BUILDER_CONFIG_CLASS)]
        for unknown in options.keys() - names:
            raise SettingsError(f"{self.corpus} has no option {unknown} ({flag(unknown)}). It has {', '.join(names)}.")
