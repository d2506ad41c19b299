"""Where a dataset's rows came from.

The record rides on the dataset's `info`, which `datasets` copies through `select`, `filter`, `map`, `shuffle` and the
like, and gives up where it joins datasets that differ.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import datasets

from turnloom._cache.reports import Reports
from turnloom._core.counts import Counts
from turnloom._core.hashing import stream_digest
from turnloom._io.own_files import HIDDEN
from turnloom._io.permissions import OPEN, openness
from turnloom._io.storage import PathLike, cache_root, root_holding

Extent = Literal["whole", "selected", "unknown"]


class InputFile(NamedTuple):
    address: str
    name: str  # for the manifest, which may be published: with no folder, and no names of people
    size: int | None
    xxh3: str | None
    splits: tuple[str, ...]


@dataclass(frozen=True)
class Provenance:
    """`inputs` are the files of all the corpus's splits, and `splits` are those that these rows are from."""

    corpus: str | None = None
    card: Mapping[str, str] = field(default_factory=dict)  # description, license and citation
    options: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple[InputFile, ...] = ()
    splits: tuple[str, ...] = ()
    reports: Reports = field(default_factory=lambda: Reports(None, {}))
    cache: Path | None = None
    request: Mapping[str, Any] = field(default_factory=dict)  # the class, paths and options, which stay private
    openness: int = OPEN  # the permission bits that the inputs allow an output
    is_private: bool = True  # not known to be a published corpus
    has_roles: bool | None = None  # of a stream of messages: whether its files say who the assistant is
    keeps_names: bool = False  # of messages: they are a published text, in which names are no labels
    keeps_bots: bool = False  # and a corpus whose rows are to be those that its papers count
    # For rows that a step such as `cut` made: by split, the rows that it was given.
    upstream: Mapping[str, "Provenance"] = field(default_factory=dict)
    is_repeatable: bool = True  # `load_dataset` gives these rows again, from the inputs and the options

    @classmethod
    def of(cls, data: datasets.Dataset | datasets.IterableDataset) -> "Provenance":
        """Of a dataset that no turnloom corpus made, this holds only what `datasets` knows."""
        info = data.info
        found: Provenance = getattr(info, "provenance", None) or cls._guessed(data)
        return replace(
            found,
            corpus="/".join(filter(None, [info.dataset_name, info.config_name])).removesuffix("/default") or None,
            card={key: getattr(info, key) for key in ("description", "license", "citation")},
        )

    @classmethod
    def _guessed(cls, data: datasets.Dataset | datasets.IterableDataset) -> "Provenance":
        files = (data.info.download_checksums or {}).items()
        inputs = tuple(InputFile(address, "", file["num_bytes"], None, ()) for address, file in files)
        # Two private chats that were concatenated must still stay out of the default cache, and stay private.
        cached = list(_cache_files(data))
        ours = {file.parent: root for file in cached if (root := root_holding(file))}
        allowed = openness([*cached, *ours, *(file.address for file in inputs)])
        return cls(inputs=inputs, cache=next(iter(ours.values()), None), openness=allowed)

    def without_names(self) -> "Provenance":
        """Those of `assistant` must not reach a manifest, so they move to the request."""
        names = self.options.get("assistant")
        if not names or set(names) == {HIDDEN}:
            return self
        options = {**self.options, "assistant": [HIDDEN] * len(names)}
        return replace(self, options=options, request={**self.request, "options": {"assistant": names}})

    def cache_folder(self, cache_dir: PathLike | None) -> Path:
        """Unless told otherwise, the one that the corpus was loaded with."""
        return self.cache if cache_dir is None and self.cache is not None else cache_root(cache_dir)

    def extent(self, rows: int) -> Extent:
        """Whether a dataset of so many rows holds all that the corpus gave, judged by their number."""
        if not self.splits:
            return "unknown"
        given = [self.reports.rows(split) for split in self.splits]
        is_whole = self.is_repeatable and None not in given and sum(filter(None, given)) == rows
        return "whole" if is_whole else "selected"

    def own_inputs(self) -> list[InputFile]:
        return [file for file in self.inputs if not set(file.splits).isdisjoint(self.splits)]

    def counts(self) -> Counts:
        """Those of the readers, and of the steps after them."""
        total = Counts()
        for earlier in self._own_upstream().values():
            total.update(earlier.counts())
        for split in self.splits:
            total.update(self.reports.counts(split))
        return total

    def skipped_records(self) -> Iterator[bytes]:
        for earlier in self._own_upstream().values():
            yield from earlier.skipped_records()
        for split in self.splits:
            yield from self.reports.skipped(split)

    @contextlib.contextmanager
    def recording_in(self, reports: Path) -> Iterator[None]:
        """Keep the reports of a stream, and of the streams that it reads, in this folder while the block runs."""
        with contextlib.ExitStack() as stack:
            if self.reports.is_stream:
                stack.enter_context(self.reports.kept_in(reports))
            for split, earlier in self._own_upstream().items():
                stack.enter_context(earlier.recording_in(reports / f"{split}.upstream"))
            yield

    def _own_upstream(self) -> dict[str, "Provenance"]:
        return {split: self.upstream[split] for split in self.splits if split in self.upstream}

    def after_reading(self, reports: Path) -> "Provenance":
        """For a stream that was read once, with its reports kept in that folder. Its local files get their hashes."""
        own = self.own_inputs()
        inputs = tuple(_hashed(file) if file in own and Path(file.address).is_file() else file for file in self.inputs)
        upstream = {
            split: own.after_reading(reports / f"{split}.upstream") for split, own in self._own_upstream().items()
        }
        kept = Reports(reports, self.reports.groups) if self.reports.is_stream else self.reports
        return replace(self, inputs=inputs, reports=kept, upstream=upstream)


def _cache_files(data: Any) -> Iterator[Path]:
    """`to_iterable_dataset` drops the `info`, and only a stream's private steps still lead to its `Dataset`."""
    if isinstance(data, datasets.Dataset):
        yield from (Path(file["filename"]) for file in data.cache_files)
        return
    below = [getattr(data, name, None) for name in ("_ex_iterable", "ex_iterable")]
    shards = getattr(data, "kwargs", {}).get("shards")
    first = shards[:1] if isinstance(shards, list) and shards and isinstance(shards[0], datasets.Dataset) else []
    for step in [*below, *getattr(data, "ex_iterables", ()), *first]:
        if step is not None:
            yield from _cache_files(step)


def _hashed(file: InputFile) -> InputFile:
    with open(file.address, "rb") as stream:
        return file._replace(xxh3=stream_digest(stream))


class TracedInfo(datasets.DatasetInfo):  # type: ignore[misc]
    """The provenance is a slot and no field, so `save_to_disk` and `push_to_hub` write none of its local paths."""

    __slots__ = ("provenance",)

    def __init__(self, provenance: Provenance | None = None, **fields: Any) -> None:
        super().__init__(**fields)
        self.provenance = provenance

    def copy(self) -> "TracedInfo":
        copied: TracedInfo = super().copy()
        copied.provenance = self.provenance
        return copied

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedInfo) and vars(self) == vars(other) and self.provenance == other.provenance
