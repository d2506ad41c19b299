"""From text rows to token rows. They are cached as one Arrow file that can be read at any row."""

import functools
import itertools
import json
import logging
import pickle
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import cloudpickle
import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from turnloom._cache.damage import keep_if
from turnloom._cache.leases import hold
from turnloom._core.arrow import as_buffer, from_buffer, with_columns
from turnloom._core.counts import Counts, Kind, kind_of
from turnloom._core.inputs import batches
from turnloom._core.options import DefaultName
from turnloom._core.ragged import Ragged, has_null, numbers, one_chunk
from turnloom._core.recipe import SOURCE_ROW, Recipe
from turnloom._core.tables import RESPONSES
from turnloom._core.threads import map_ahead, processes, thread_count
from turnloom._engine.encoded import COUNTS_KEY, EncodedSplit, read_cached
from turnloom._engine.kept import with_kept
from turnloom._engine.message_marks import without_message_marks
from turnloom._engine.splits import SourceSplit, naming
from turnloom._engine.spool import Spool, read_tables
from turnloom._io.storage import replacing, writing_cache
from turnloom.errors import TokenizerError
from turnloom.processing.conversations.stretches import MOST_RESPONSES, by_response, has_stretches

_log = logging.getLogger("turnloom")
_UNKNOWN_SHARE = 0.2
_CHUNKS_A_TASK = 2


def encode_split(
    split: SourceSplit, num_proc: int | None = None, seed: int | None = None, executor: Executor | None = None
) -> EncodedSplit:
    path = split.cache / "encoded" / f"{split.key}.arrow"
    hold(split.cache, path)
    with naming(split.source), writing_cache(split.cache):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if keep_if(path, read_cached):
                _log.info("Using the cached token rows of %s.", split.name)
            else:
                _write_cache(split, path, num_proc, executor)
        return EncodedSplit.open(split.recipe, path, seed)


def encode_batch(batch: pa.Table, indices: Any, recipe: Recipe) -> pa.Table:
    """The recipe's token rows, each with its `source_row` (or -1 where that is not known) and its kept columns."""
    batch = with_columns(batch, index=np.asarray(indices, np.int64))
    if RESPONSES not in (*recipe.needs, *recipe.uses) and has_stretches(batch.schema):
        return _encode_responses(batch, recipe)
    given = batch.select(
        [name for name in batch.column_names if name in (*recipe.needs, *recipe.uses, "source", "index")]
    )
    made = recipe.encode(given if recipe.reads_eou else without_message_marks(given))
    if not isinstance(made, pa.Table):
        made = pa.table({name: _encoded_column(name, own, recipe) for name, own in made.items()})
    if any(has_null(one_chunk(column)) for column in made.columns):
        raise ValueError("A recipe's `encode` must not return missing values.")
    if SOURCE_ROW not in made.column_names:
        made = made.append_column(SOURCE_ROW, batch["index"] if len(made) == len(batch) else [np.full(len(made), -1)])
    return with_kept(made, batch, recipe).replace_schema_metadata()


def _encode_responses(stretches: pa.Table, recipe: Recipe) -> pa.Table:
    """For a recipe that takes one response a row. Each gets an index of its own, from that of its stretch."""
    rows, owners = by_response(stretches)
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    indices = (numbers(rows["index"]) * MOST_RESPONSES + places) % (1 << 62)
    made = encode_batch(rows, indices, recipe)
    found = pc.index_in(made[SOURCE_ROW], pa.array(indices))
    return with_columns(made, **{SOURCE_ROW: rows["index"].take(found).fill_null(-1)})


def _encoded_column(name: str, values: Any, recipe: Recipe) -> Any:
    """Arrow cannot tell the type of lists that are all empty, and every batch must have the same."""
    if isinstance(values, Ragged):
        return values.to_arrow()
    declared = [column for column in recipe.columns() if column.name == name and column.dtype != "objects"]
    array = pa.array(values) if isinstance(values, list | tuple) else values
    if isinstance(values, list | tuple) and array.type == pa.list_(pa.null()):
        return array.cast(pa.list_(pa.float64() if declared and declared[0].dtype == "float32" else pa.int64()))
    return array


def without_counts(encoded: pa.Table, counts: Counts) -> pa.Table:
    """Leave out the skipped rows and the count columns, and add them to `counts`. A row is skipped for one reason."""
    names = [name for name in encoded.column_names if kind_of(name)]
    kept = np.ones(len(encoded), bool)
    for name in sorted(names, key=lambda name: kind_of(name) is not Kind.SKIPPED):
        values = numbers(encoded[name]) * kept
        counts[name] += int(values.sum())
        if kind_of(name) is Kind.SKIPPED:
            kept &= values == 0
    rows = encoded.drop_columns(names)
    return rows if kept.all() else rows.filter(pa.array(kept))


def in_one_table(encoded: pa.Table, recipe: Recipe, counts: Counts) -> pa.Table:
    """The final token rows of a batch or a chunk, from those of `encode_batch`."""
    rows = without_counts(encoded, counts).combine_chunks()
    tables = list(recipe.combine(rows, counts)) if len(rows) else []
    return pa.concat_tables(tables or [rows[:0]]).combine_chunks()


def untold(reasons: Iterable[str], told: set[str]) -> list[str]:
    """Those of which no warning was given yet. They are then among the `told`."""
    found = [reason for reason in reasons if reason not in told]
    told.update(found)
    return found


def warn_of(counts: Counts, split: SourceSplit) -> None:
    """For the functions that return rows and write no manifest."""
    if words := counts.in_words():
        _log.warning("%s: %s.", split.title, words)


def check_unknown(counts: Counts, recipe: Recipe, title: str) -> None:
    """Refuse a tokenizer that loses the text, if nobody chose it."""
    share = counts.unknown_shares().get("tokens", 0)
    is_chosen = not isinstance(getattr(recipe, "tokenizer", None), DefaultName) or getattr(recipe, "original", False)
    if share > _UNKNOWN_SHARE and not is_chosen:
        raise TokenizerError(
            f"{title}: the default tokenizer is English, and does not know {share:.0%} of these tokens. Pass "
            "--tokenizer that of your model, such as google-bert/bert-base-multilingual-cased or "
            "FacebookAI/xlm-roberta-base."
        )


def warn_of_unknown(counts: Counts, split: SourceSplit, told: set[str] | None = None) -> None:
    shares = {what: share for what, share in counts.unknown_shares().items() if share > _UNKNOWN_SHARE}
    for what in untold(shares, set() if told is None else told):
        _log.warning(
            "%s: %.0f%% of the %s are unknown, so their text is lost. Check that %s suits the language.",
            *(split.title, 100 * shares[what], what, vocabulary_flag(split.recipe)),
        )


def vocabulary_flag(recipe: Recipe) -> str:
    """What a user changes to have fewer unknown tokens."""
    return "--tokenizer" if hasattr(recipe, "tokenizer") else "--vectors or --vocabulary"


def _write_cache(split: SourceSplit, path: Path, num_proc: int | None, executor: Executor | None) -> None:
    scratch = path.with_suffix(".scratch")
    shutil.rmtree(scratch, ignore_errors=True)  # of a run that was killed
    scratch.mkdir()
    try:
        spool, counts = Spool(scratch), Counts()
        for table in _encoded_tables(split, scratch, num_proc, executor):
            spool.append(without_counts(table, counts))
        spool = _combined(spool, split.recipe, counts, scratch / "combined")
        with replacing(path) as partial:
            _write_table(spool.joined().replace_schema_metadata({COUNTS_KEY: json.dumps(counts)}), partial)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _combined(given: Spool, recipe: Recipe, counts: Counts, scratch: Path) -> Spool:
    encoded = given.joined()
    tables = iter(recipe.combine(encoded, counts) if len(encoded) else [encoded])
    head = list(itertools.islice(tables, 2)) or [encoded[:0]]
    if len(head) == 1 and head[0] is encoded:
        return given
    scratch.mkdir()
    spool = Spool(scratch)
    for table in itertools.chain(head, tables):
        spool.append(table)
    return spool


def _write_table(table: pa.Table, path: Path) -> None:
    """The file is closed, and the table's mapped files are let go, on return. Windows can move or remove neither."""
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _encoded_tables(
    split: SourceSplit, scratch: Path, num_proc: int | None, executor: Executor | None
) -> Iterator[pa.Table]:
    threads = thread_count(num_proc)
    if executor:
        # Each task has the rows themselves, so the workers need no file.
        tasks = ((start, as_buffer(rows)) for start, rows in _numbered(split, _CHUNKS_A_TASK))
        recipe = cloudpickle.dumps(split.recipe)  # with its class, if that is of a script which no worker can import
        return map_ahead(functools.partial(_encode_task, recipe), tasks, threads, executor)
    if workers := processes(num_proc, len(split.data)):
        return _mapped(split, scratch, workers)
    # `Dataset.map` would let the threads wait while it writes each batch to a file, which is only read again.
    return map_ahead(
        lambda chunk: _encode_chunks(*chunk, split.recipe),
        _numbered(split, 1),
        1 if split.recipe.holds_gil else threads,
    )


def _numbered(split: SourceSplit, chunks: int) -> Iterator[tuple[int, pa.Table]]:
    """So many chunks at a time, with the number of their first row."""
    size = split.recipe.window_rows * chunks
    with datasets.utils.tqdm(total=len(split.data), unit=" rows", desc=f"Encoding {split.name}") as bar:
        for number, rows in enumerate(batches(split.opened(), split.inputs, size)):
            yield number * size, rows
            bar.update(len(rows))


def _encode_task(recipe: bytes, task: tuple[int, pa.Buffer]) -> pa.Table:
    return _encode_chunks(task[0], from_buffer(task[1]), _unpickled(recipe))


@functools.lru_cache(maxsize=1)
def _unpickled(recipe: bytes) -> Any:
    """A worker loads the tokenizer once, and keeps the words that it has seen."""
    return pickle.loads(recipe)


def _encode_chunks(first: int, rows: pa.Table, recipe: Recipe) -> pa.Table:
    size, indices = recipe.window_rows, first + np.arange(len(rows))
    made = [encode_batch(rows.slice(at, size), indices[at : at + size], recipe) for at in range(0, len(rows), size)]
    return pa.concat_tables(made, promote_options="permissive")


def _mapped(split: SourceSplit, scratch: Path, workers: int) -> Iterator[pa.Table]:
    mapped = (
        split.opened()
        .select_columns(split.inputs)
        .with_format("arrow")
        .map(
            functools.partial(encode_batch, recipe=split.recipe),
            batched=True,
            with_indices=True,
            batch_size=split.recipe.window_rows,
            writer_batch_size=1 << 20,
            remove_columns=split.inputs,
            cache_file_name=str(scratch / "mapped.arrow"),
            new_fingerprint=split.key,
            num_proc=workers,
            desc=f"Encoding {split.name}",
        )
    )
    files = [Path(file["filename"]) for file in mapped.cache_files]
    del mapped  # so that each file can go as soon as it is read, and the disk never holds the tokens three times
    for file in files:
        yield from read_tables(file)
        file.unlink()
