"""`turnloom.from_dataset`."""

import dataclasses
import uuid
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import datasets

from turnloom._cache.provenance import Provenance
from turnloom._catalog.loading import load_dataset
from turnloom._catalog.recognizing import corpus_of
from turnloom._core.hashing import digest, rows_digest
from turnloom._core.inputs import Rows
from turnloom._engine.inspecting import check_kind
from turnloom._engine.splits import Data, named_splits
from turnloom._io.loaded import LoadedRows
from turnloom.builders import Corpus
from turnloom.builders._readers.config import CorpusConfig


def from_dataset(
    dataset: Data, corpus: str | type[Corpus] | None = None, *, columns: Mapping[str, str] | None = None, **options: Any
) -> Any:
    """Read the rows of a dataset that is already loaded, as `load_dataset` would read the records of a file.

    Args:
        dataset: A `Dataset`, an `IterableDataset`, or a dict of them. The result is of the same kind.
        corpus: Its format, such as "conversations" or "messages". By default its columns tell.
        columns: The dataset's names for columns or keys, such as {"question": "q", "answer": "gold"}.
        **options: Those of `load_dataset`, such as `assistant`, `on_error` and `cache_dir`.

    Example:
        talks = turnloom.from_dataset(faq, columns={"question": "title", "answer": "body"})
    """
    splits = named_splits(dataset)
    files = {split: _as_file(split, rows) for split, rows in splits.items()}
    names = CorpusConfig(columns=columns or ()).columns  # type: ignore[arg-type]
    corpus = corpus or corpus_of(list(files.values()), "utf-8", names)
    is_stream = any(isinstance(rows, datasets.IterableDataset) for rows in splits.values())
    cache = Provenance.of(next(iter(splits.values()))).cache
    options.setdefault("cache_dir", cache and cache.parent)
    found = load_dataset(corpus, data_files=files, streaming=is_stream, columns=names, **options)
    return found if isinstance(dataset, Mapping) or options.get("split_fractions") else next(iter(found.values()))


def _as_file(split: str, rows: Rows) -> LoadedRows:
    """The cache follows the content, since `datasets` can give equal fingerprints to other rows."""
    check_kind(split, rows)
    name = f"the dataset {split}"
    file = LoadedRows(name, name, PurePosixPath(split), rows=rows, openness=Provenance.of(rows).openness)
    if isinstance(rows, datasets.IterableDataset):
        return dataclasses.replace(file, fingerprint=uuid.uuid4().hex)
    content = rows_digest(rows.with_format("arrow").iter(1 << 14))
    return dataclasses.replace(file, fingerprint=digest(content, str(rows.features)))
