import errno
import json
import os
import subprocess
import sys
import threading

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from support import files_of, read_output, sample
from turnloom._formats import FORMATS
from turnloom._output import shards
from turnloom._output.folder import Folder
from turnloom._samples import sample_folder

COMMAND = ["build", "glue", "--sample", "--split", "train", "--num-shards", "4", "--num-proc", "1"]


@pytest.fixture
def build(toy):
    return lambda out, **options: turnloom.build(sample("glue/mrpc"), turnloom.Glue(tokenizer=toy), out, **options)


def inodes(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("data/*")}


def test_the_folder_and_its_manifest(cli, tmp_path):
    done = cli("build", "mpc-bert", "--sample", "--num-shards", 2, "--dupe-factor", 3, "-o", tmp_path)
    assert (done.status, done.out) == (0, "")
    for line in ("rows read", "rows written", "skipped", "truncated: too many tokens", "PCD targets"):
        assert line in done.err
    shard_names = [
        f"data/{split}-0000{shard}-of-00002.parquet" for split in ("train", "validation") for shard in (0, 1)
    ]
    others = ["README.md", "manifest.json", "tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json"]
    assert sorted(files_of(tmp_path)) == sorted(shard_names + others)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    train = manifest["splits"]["train"]
    assert (manifest["format_version"], manifest["recipe"]["settings"]["dupe_factor"]) == (2, 3)
    assert (train["read"], train["written"], [shard["rows"] for shard in train["shards"]]) == (17, 51, [25, 26])
    assert [file["name"] for file in train["inputs"]] == ["train.json"]
    assert train["counts"]["MLM targets"] == read_output(tmp_path)["masked_lm_weights"].sum()
    card = (tmp_path / "README.md").read_text()
    assert "hu2019gsn" in card
    assert str(sample_folder("ubuntu-irc")) not in card + json.dumps(manifest)


def test_stock_datasets_sees_a_folder_that_was_built_again(toy, tmp_path):
    for length in (8, 9):
        turnloom.build(
            sample("glue/mrpc"), turnloom.Glue(tokenizer=toy, max_seq_length=length), tmp_path, overwrite=True
        )
        assert len(datasets.load_dataset(str(tmp_path), split="train")[0]["input_ids"]) == length


def test_a_malformed_line_stops_the_build_or_is_listed(cli, tmp_path):
    lines = (sample_folder("ubuntu-irc") / "train.json").read_text().splitlines()
    lines[2] = lines[2].replace('"ctx_spk": [1, ', '"ctx_spk": [')
    (tmp_path / "train.json").write_text("\n".join(lines))
    command = ["build", "mpc-bert", "--data", tmp_path / "train.json", "-o", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-m", "turnloom", *command], capture_output=True, text=True)
    message = "train.json, line 3: ctx_spk has 4 entries for 5 utterances. Fix the line, or pass --on-error skip."
    assert (done.returncode, done.stderr) == (2, f"Error: {tmp_path}/{message}\n")
    assert not (tmp_path / "out").exists()
    assert cli(*command, "--on-error", "skip").status == 0
    train = json.loads((tmp_path / "out/manifest.json").read_text())["splits"]["train"]
    assert (train["read"], train["written"], train["skipped"]) == (17, 160, {"unequal lists": 1})
    assert json.loads((tmp_path / "out/skipped.jsonl").read_text())["line"] == 3


def test_overwrite_removes_only_what_turnloom_wrote(build, tmp_path):
    build(tmp_path, num_shards=3)
    for foreign in ("notes.txt", "data/train-mine.parquet"):
        (tmp_path / foreign).write_text("mine")
    before = files_of(tmp_path)
    with pytest.raises(turnloom.OutputError, match="--overwrite"):
        build(tmp_path, format="arrow")
    assert files_of(tmp_path) == before
    build(tmp_path, format="arrow", overwrite=True)
    assert sorted(inodes(tmp_path)) == ["train-00000-of-00001.arrow", "train-mine.parquet"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["README.md", "manifest.json"])
def test_someone_elses_file_is_never_replaced(name, build, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(turnloom.OutputError, match=name):
        build(tmp_path, overwrite=True)
    assert files_of(tmp_path) == {name: b"{}"}


def test_an_input_is_never_removed(cli, tmp_path):
    assert cli("build", "dam", "--sample", "-o", tmp_path).status == 0
    before = files_of(tmp_path)
    done = cli("build", "ioi", "--sample", "--vocabulary", tmp_path / "vocabulary.txt", "-o", tmp_path, "--overwrite")
    assert (done.status, files_of(tmp_path)) == (2, before)
    assert "is an input" in done.err


def test_a_manifest_cannot_have_a_file_outside_its_folder_removed(build, tmp_path):
    manifest = build(tmp_path / "out")
    (tmp_path / "precious").touch()
    manifest["files"]["../precious"] = manifest["files"]["README.md"]
    (tmp_path / "out/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(turnloom.OutputError, match="damaged"):
        build(tmp_path / "out", overwrite=True)
    assert (tmp_path / "precious").exists()


def test_two_builds_cannot_write_one_folder(build, tmp_path, monkeypatch):
    started, finish, write_rows = threading.Event(), threading.Event(), shards.write_rows

    def waiting(*arguments):
        started.set()
        finish.wait(60)
        return write_rows(*arguments)

    monkeypatch.setattr(shards, "write_rows", waiting)
    first = threading.Thread(target=build, args=[tmp_path])
    first.start()
    assert started.wait(60)
    with pytest.raises(turnloom.OutputError, match="Another build"):
        build(tmp_path, overwrite=True)
    finish.set()
    first.join()
    assert len(read_output(tmp_path)["label_ids"]) == 12


@pytest.mark.parametrize("format", ["parquet", "torch"])
@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "No space left"), 2), (KeyboardInterrupt(), 130)]
)
def test_after_a_full_disk_or_ctrl_c_the_finished_shards_are_kept(failure, status, format, cli, tmp_path, monkeypatch):
    command, write_rows = [*COMMAND, "--format", format, "-o"], shards.write_rows

    class Failing:
        def write(self, data):
            raise failure

    def failing_late(plan, start, stop, sink, *rest):
        if start >= 6 and status == 130:
            raise failure
        sink._file = Failing() if start >= 6 else sink._file
        return write_rows(plan, start, stop, sink, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(shards, "write_rows", failing_late)
        assert cli(*command, tmp_path / "out").status == status
    kept = inodes(tmp_path / "out")
    assert len(kept) == 2
    assert "unfinished" in cli("verify", tmp_path / "out").err
    assert cli(*command, tmp_path / "out").status == cli(*command, tmp_path / "whole").status == 0
    assert kept.items() < inodes(tmp_path / "out").items()
    assert files_of(tmp_path / "out") == files_of(tmp_path / "whole")


@pytest.mark.parametrize(("format", "compression"), FORMATS)
def test_verify_names_a_missing_cut_or_altered_shard(format, compression, build, cli, tmp_path):
    build(tmp_path, format=format, compression=compression, num_shards=4)
    assert cli("verify", tmp_path).status == 0
    missing, cut, altered, sound = sorted(tmp_path.glob("data/*"))
    missing.unlink()
    os.truncate(cut, 50)
    altered.write_bytes(altered.read_bytes()[::-1])
    done = cli("verify", tmp_path)
    assert done.status == 2
    for words in (f"{missing.name} is missing", f"{cut.name} is cut", f"{altered.name} is altered"):
        assert words in done.err
    assert sound.name not in done.err


@pytest.mark.parametrize("format", ["parquet", "tfrecord", "torch"])
def test_verify_checks_counts_and_shapes(format, build, cli, tmp_path):
    manifest = build(tmp_path, format=format)
    train = manifest["splits"]["train"]
    train["written"] = train["shards"][0]["rows"] = 13
    Folder(tmp_path).write_json("manifest.json", manifest)
    assert "has 12 rows, not 13" in cli("verify", tmp_path).err
    train["columns"][0]["shape"] = [127]
    Folder(tmp_path).write_json("manifest.json", manifest)
    assert "input_ids" in cli("verify", tmp_path).err


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_damaged_tfrecord_shard_is_named_when_read(build, tmp_path, at, flip):
    build(tmp_path, format="tfrecord", overwrite=True)
    (path,) = tmp_path.glob("data/*")
    data = bytearray(path.read_bytes())
    data[at % len(data)] ^= flip
    path.write_bytes(data)
    with pytest.raises(turnloom.OutputError, match=f"{path.name} cannot be read: record \\d+ fails its checksum"):
        read_output(tmp_path)
