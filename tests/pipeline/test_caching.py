import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import datasets
import pyarrow as pa
import pytest

import turnloom
from support import ROOT, assert_same_arrays, read_output, rows_of, run_python, sample, talk
from turnloom._core.hashing import rows_digest
from turnloom._samples import sample_folder


def cached_files(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*.arrow")}


def test_a_second_process_reads_the_cache_unless_the_code_that_made_it_changed(toy, tmp_path):
    package = tmp_path / "copy/turnloom"
    shutil.copytree(ROOT / "src/turnloom", package)
    for part in ("builders", "processing", "dataset_cards"):
        shutil.copytree(ROOT / part, package / part)
    script = f"""
import turnloom
assert "copy" in turnloom.builders.__file__
folder = {str(sample_folder("glue/mrpc"))!r}
pairs = turnloom.load_dataset("glue/mrpc", data_dir=folder, split="train", cache_dir="../cache")
turnloom.prepare(pairs, turnloom.Glue(tokenizer={toy!r}))
"""
    states = []
    for edited in ([], ["_cli/main.py", "_viewer/page.py"], ["processing/glue.py"], ["builders/glue.py"]):
        for name in edited:
            with (package / name).open("a") as source:
                source.write("# changed\n")
        run_python("-c", script, cwd=package.parent)
        states.append(cached_files(tmp_path / "cache"))
    assert len(states[0]) == 4  # two splits of text, token rows, and model inputs
    assert states[1] == states[0]
    assert [len(state) for state in states[2:]] == [6, 8]  # a recipe's edit keeps the text, and a reader's the tokens


def test_an_edit_of_the_same_size_and_time_or_another_tokenizer_misses_the_cache(toy, tmp_path):
    data, vocabulary = tmp_path / "train.tsv", Path(shutil.copy(toy, tmp_path))

    def first_id():
        rows = turnloom.load_dataset("glue/sst2", data_files=data, split="train")
        return turnloom.prepare(rows, turnloom.Glue(tokenizer=vocabulary))[0]["input_ids"][1]

    def edit(path, old, new):
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    data.write_text("sentence\tlabel\nx\t1\n")
    assert first_id() == 33
    edit(data, "x", "y")
    assert first_id() == 34
    edit(vocabulary, "y\nz", "z\ny")
    assert first_id() == 35


def test_counts_survive_a_cache_hit_and_worker_processes(toy, tmp_path):
    rows = rows_of(*[talk(["a", "b"], [1, 2]), talk(list("abc") * 3, [1, 2, 1] * 3)] * 3)
    for folder in ("first", "again"):
        manifest = turnloom.build(rows, turnloom.Speaker(tokenizer=toy), tmp_path / folder, num_proc=2)
        assert manifest["splits"]["train"]["skipped"] == {"new responder": 3}
        assert manifest["splits"]["train"]["truncated"] == {"too many turns": 3}


def test_rows_do_not_depend_on_processes_shards_paths_or_blank_lines(tmp_path):
    recipe = turnloom.MpcBert(dupe_factor=70)
    turnloom.build(sample("ubuntu-irc"), recipe, tmp_path / "one", num_proc=1, cache_dir=tmp_path / "a")
    expected = read_output(tmp_path / "one")
    moved = tmp_path / "elsewhere.jsonl"
    moved.write_text((sample_folder("ubuntu-irc") / "train.json").read_text().replace("\n", "\n\n"))
    talks = turnloom.load_dataset("ubuntu-irc", data_files=moved, split="train")
    turnloom.build(talks, recipe, tmp_path / "many", "tfrecord", num_proc=3, num_shards=7, cache_dir=tmp_path / "b")
    assert_same_arrays(read_output(tmp_path / "many"), expected)
    prepared = turnloom.prepare(talks, recipe, num_proc=2, cache_dir=tmp_path / "c")
    assert_same_arrays(prepared.with_format("numpy")[:], expected)
    turnloom.build(sample("ubuntu-irc", streaming=True), recipe, tmp_path / "streamed")
    assert_same_arrays(read_output(tmp_path / "streamed"), expected)
    other = turnloom.prepare(talks, turnloom.MpcBert(dupe_factor=70, seed=12346))
    assert not set(map(tuple, other["input_ids_mlm_nsp"])) & set(map(tuple, expected["input_ids_mlm_nsp"]))


def test_a_digest_follows_values_and_not_batches():
    table = pa.table({"texts": [["a", "bc"], [], ["d"]], "label": [1, 2, 3]})
    assert rows_digest([table]) == rows_digest([table.slice(0, 1), table.slice(1)])
    assert rows_digest([table]) != rows_digest([table.set_column(0, "texts", pa.array([["ab", "c"], [], ["d"]]))])


def test_any_dataset_with_the_columns_will_do(toy, tmp_path):
    rows = [{"sentence": text, "label": 1, "extra": None} for text in "abc"]
    recipe = turnloom.Glue(tokenizer=toy)
    reordered = turnloom.prepare(rows_of(*rows).select([2, 0]), recipe)
    assert [ids[1] for ids in reordered["input_ids"]] == [12, 10]
    untyped = datasets.IterableDatasetDict(test=datasets.IterableDataset.from_generator(lambda: iter(rows)))
    assert [row["input_ids"][1] for row in turnloom.prepare(untyped, recipe)["test"]] == [10, 11, 12]
    assert turnloom.build(untyped, recipe, tmp_path)["splits"]["test"]["written"] == 3
    assert len(turnloom.prepare(rows_of(*rows).select([]), recipe)) == 0


def test_a_missing_column_is_named_with_the_corpora_that_have_it():
    with pytest.raises(turnloom.InputError, match=r"needs the column group.*ubuntu-v1, ubuntu-v2"):
        turnloom.prepare(sample("ubuntu-irc"), turnloom.Ioi())


@dataclass(frozen=True, kw_only=True)
class OwnWords(turnloom.Recipe):
    """Loads its own file, as a recipe did before there was a toolkit."""

    name, needs = "own-words", ("sentence",)
    words: str = turnloom.option("", "A file of words.")

    @cached_property
    def table(self):
        return Path(self.words).read_text().split()

    def columns(self):
        return [turnloom.Column("input_ids", shape=(2,))]

    def encode(self, batch):
        return pa.table({"ids": [[0, self.table.index(word)] for word in batch["sentence"].to_pylist()]})

    def assemble(self, batch, pool, draws):
        return {"input_ids": batch["ids"]}


@pytest.mark.parametrize("kind", ["own", "built in"])
def test_an_edit_to_a_tokenizers_file_is_seen_by_a_new_recipe_and_by_one_in_use(kind, toy, tmp_path):
    path, rows = Path(shutil.copy(toy, tmp_path)), rows_of({"sentence": "y"})

    def make():
        return OwnWords(words=str(path)) if kind == "own" else turnloom.Glue(tokenizer=path)

    used = make()
    assert turnloom.prepare(rows, used)[0]["input_ids"][1] == 34
    path.write_text(path.read_text().replace("y\nz", "z\ny"))
    assert [turnloom.prepare(rows, recipe)[0]["input_ids"][1] for recipe in (make(), used)] == [35, 35]
