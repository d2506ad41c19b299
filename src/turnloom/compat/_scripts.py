"""What `turnloom compat` runs: a recipe, written to the files that an original's trainer reads."""

import ast
import contextlib
import dataclasses
import itertools
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from turnloom._catalog.loading import load_dataset
from turnloom._core.ragged import Ragged, unnest
from turnloom._core.threads import thread_count
from turnloom._engine.encoding import encode_split, warn_of
from turnloom._engine.rows import OrderedRows
from turnloom._engine.settings import load_resources
from turnloom._engine.sources import SplitSources
from turnloom._engine.splits import SourceSplit, splits_of
from turnloom._formats.tfrecord import TfRecord
from turnloom._io.permissions import create_empty
from turnloom._io.storage import replacing
from turnloom._output.shards import ShardPlan, write_rows
from turnloom.compat import _pickles
from turnloom.errors import InputError, SettingsError
from turnloom.processing import Dam, Glue, Ioi, MpcBert
from turnloom.processing._shared.vocabulary import RESERVED
from turnloom.processing._shared.word_recipe import WordRecipe

_log = logging.getLogger("turnloom")

# Texar's name for a task, our corpus, and its folder under data.
TEXAR_TASKS = {
    "COLA": ("glue/cola", "CoLA"),
    "MNLI": ("glue/mnli", "MNLI"),
    "MRPC": ("glue/mrpc", "MRPC"),
    "XNLI": ("xnli/zh", "XNLI"),
    "SST": ("glue/sst2", "SST-2"),
}
_TEXT_FILES = {"train": "train", "validation": "valid", "test": "test"}
_VECTORS = "ubuntu.200d.word2vec"
_UNCUT = 1 << 30


def mpc_bert(recipe: MpcBert, train_file: str, output_file: Path) -> None:
    (split,) = splits_of(load_dataset("ubuntu-irc", data_files={"train": train_file}), recipe)
    _write_records(split, output_file)


def texar(task: str, pretrained_model_name: str, max_seq_length: int, tfrecord_output_dir: Path | None) -> None:
    corpus, folder = TEXAR_TASKS[task][0], Path("data", TEXAR_TASKS[task][1])
    is_bert = pretrained_model_name.startswith("bert-") and not Path(pretrained_model_name).exists()
    tokenizer = "google-bert/" * is_bert + pretrained_model_name
    recipe = Glue(tokenizer=tokenizer, max_seq_length=max_seq_length, original=True)
    data, genres = load_dataset(corpus, data_dir=folder), "_matched" * (task == "MNLI")
    names = {"train": "train", f"validation{genres}": "eval", f"test{genres}": "predict"}
    if missing := [name for name in names if name not in data]:
        raise InputError(f"{folder} has no file for {' or '.join(missing)}. Texar's trainer needs all three splits.")
    for split in splits_of({name: data[name] for name in names}, recipe):
        _write_records(split, (tfrecord_output_dir or folder) / f"{names[split.name]}.tf_record")
    classes = data["train"].features["label"].num_classes
    _update_config(
        Path("config_data.py"), max_seq_length=max_seq_length, num_classes=classes, num_train_data=len(data["train"])
    )


def ioi(data_path: Path, word2vec_file: Path | None, emb_size: int | None, **limits: int) -> None:
    recipe = Ioi(vectors=word2vec_file or data_path / _VECTORS, original=True, **limits)  # type: ignore[arg-type]
    load_resources(recipe)
    data, rows = _load_text(data_path), _embedding_rows(recipe, emb_size)
    for name in data:
        (split,) = splits_of(data, dataclasses.replace(recipe, shuffle=True) if name == "train" else recipe, name)
        _write_records(split, data_path / f"{_TEXT_FILES[name]}.tfrecords")
    _write_pickle(split, data_path / "word_dict.pkl", recipe._words.ids)
    _write_pickle(split, data_path / "word_emb_matrix.pkl", rows)


def dam(data_path: Path, word2vec_file: Path | None, emb_size: int | None) -> None:
    """`data.pkl` is uncut, since DAM's own reader cuts. The id after the last word ends a turn."""
    vectors = word2vec_file or next(data_path.glob(_VECTORS), None)
    uncut = Dam(vectors=vectors, max_turn_num=_UNCUT, max_turn_len=_UNCUT, original=True)
    splits = splits_of(_load_text(data_path), uncut)
    recipe = splits[0].recipe
    assert isinstance(recipe, Dam)
    words, rows = [*recipe._words.words, "_EOS_"], _embedding_rows(recipe, emb_size, extra=1)
    end = len(words) - 1
    tables = [encode_split(split).table for split in splits]
    columns = [{key: _dam_column(table, key, end) for key in "ycr"} for table in tables]
    _write_pickle(splits[0], data_path / "data.pkl", columns)
    _write_pickle(splits[0], data_path / "word_embedding.pkl", rows)
    with _creating(splits[0], data_path / "word2id") as sink:
        sink.writelines(f"{word}\n{number}\n".encode(errors="surrogateescape") for number, word in enumerate(words))
    _log.info('In DAM\'s conf, set "vocab_size" and "_EOS_" to %d.', end)


def _load_text(folder: Path) -> Any:
    return load_dataset("ubuntu-v1", data_files={split: folder / f"{name}.txt" for split, name in _TEXT_FILES.items()})


def _dam_column(table: pa.Table, key: str, end: int) -> Iterator[Any]:
    for batch in table.to_batches(1024):
        if key == "y":
            yield from batch["label"].to_pylist()
            continue
        words, offsets = Ragged.from_arrow(batch["turns"]), unnest(batch["turns"])[1]
        turns = Ragged(np.arange(len(words)), offsets)
        chosen = turns.tail(1) if key == "r" else turns.head(turns.lengths - 1)
        ids = (words if key == "r" else Ragged.join(words, end)).take(chosen.values).merge(chosen.offsets)
        yield from ids.to_lists()


def _embedding_rows(recipe: WordRecipe, width: int | None, extra: int = 0) -> Iterator[list[float]]:
    """Zero rows for the reserved ids, a row for each word, and `extra` zero rows."""
    if recipe._vectors is None:
        width, random = width or 200, np.random.default_rng(recipe.seed)
        rows = (random.normal(0, 0.1, width).tolist() for _ in recipe._words.words[len(RESERVED) :])
    elif width in (None, recipe._vectors.width):
        width, rows = recipe._vectors.width, (vector.tolist() for _, vector in recipe._vectors)
    else:
        raise SettingsError(f"{recipe.vectors} has vectors of width {recipe._vectors.width}. Correct --emb_size.")
    return itertools.chain([[0.0] * width] * len(RESERVED), rows, [[0.0] * width] * extra)


@contextlib.contextmanager
def _creating(source: SourceSplit, path: Path) -> Iterator[IO[bytes]]:
    if path.resolve() in {Path(name).resolve() for name in source.local_inputs()}:
        raise SettingsError(f"{path} is an input, and would be replaced. Move it, or choose another output.")
    with replacing(path) as partial:
        create_empty(partial, source.provenance.openness)
        with partial.open("wb") as sink:
            yield sink
    _log.info("Wrote %s.", path)


def _write_pickle(source: SourceSplit, path: Path, value: Any) -> None:
    with _creating(source, path) as sink:
        _pickles.dump(value, sink)


def _write_records(split: SourceSplit, path: Path) -> None:
    threads = thread_count(None)
    plan = ShardPlan.of(OrderedRows.stored(SplitSources([split]).encode()), TfRecord, 1, threads)
    with _creating(split, path) as sink:
        (counts,) = write_rows(plan, 0, plan.rows, sink, threads)
    _log.info("%s: %s rows read, %s written.", split.name, f"{len(split.data):,}", f"{plan.rows:,}")
    counts.update(plan.sources[0].counts)
    warn_of(counts, split)


def _update_config(path: Path, **values: int) -> None:
    """As the original does: the old assignments go, and the new ones follow the first line."""
    if not path.is_file():
        _log.info("There is no %s to update.", path)
        return
    assignment = re.compile(rf"({'|'.join(values)}) =")
    lines = [line for line in path.read_text("utf-8").split("\n") if not assignment.match(line)]
    after = 1
    with contextlib.suppress(SyntaxError, IndexError):  # unless that would be inside a docstring or another statement
        first = ast.parse("\n".join(lines)).body[0]
        after = first.end_lineno or 1 if first.lineno == 1 else 1
    lines[after:after] = [f"{name} = {value}" for name, value in values.items()]
    with replacing(path.resolve()) as partial:
        partial.write_text("\n".join(lines), "utf-8")
        shutil.copymode(path, partial)
    _log.info("Updated %s.", path)
