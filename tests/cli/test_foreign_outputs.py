"""An output is data. Somebody else's runs no code, and touches nothing outside itself."""

import json
import shutil
import sys

import pytest

import turnloom
from support import files_of
from turnloom._io.storage import cache_root
from turnloom._samples import sample_folder


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """Edits the manifest of an output whose cache is gone. Beside the current folder is a file of the user's."""
    here = shutil.copytree(sample_folder("ubuntu-irc"), tmp_path / "here")
    shutil.copy(here / "train.json", tmp_path / "private.json")
    (here / "planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.chdir(here)
    monkeypatch.setattr(sys, "path", list(sys.path))
    talks = turnloom.load_dataset("ubuntu-irc", data_files="train.json", cache_dir=tmp_path / "gone")
    manifest = turnloom.build(talks, turnloom.Addressee(), "out")

    def edited(path, value=None):
        *keys, last = [int(key) if key.isdigit() else key for key in path.split(".")]
        entry = manifest
        for key in keys:
            entry = entry[key]
        entry.pop(last) if value is None else entry.update({last: value})
        (here / "out/manifest.json").write_text(json.dumps(manifest))

    return edited


@pytest.mark.parametrize("how", [["--print"], ["-o", "again"]])
@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("recipe.name", "planted:Recipe"),
        ("corpus.name", "planted:Corpus"),
        ("splits.train.inputs.0.name", "../private.json"),
        ("splits.train.inputs.0.name", ".."),
        ("splits.train.inputs.0.name", "http://127.0.0.1:9/train.json"),
        ("recipe.settings.tokenizer", "../vocab.txt"),
        ("recipe.settings.tokenizer.name", "../../vocab.txt"),
    ],
)
def test_a_manifest_that_names_code_or_a_path_is_refused(path, value, how, theirs, cli, tmp_path):
    theirs(path, value)
    done = cli("run", "out", *how)
    assert (done.status, "Nothing was run or read" in done.err) == (2, True)
    assert not [name for name in ("ran", "again") if (tmp_path / "here" / name).exists()]


@pytest.mark.parametrize("name", ["valid.json", "*.json"])
def test_a_file_of_the_users_is_read_only_if_the_output_was_made_from_it(name, theirs, cli):
    assert "The shards are the same" in cli("run", "out", "-o", "same").err
    shutil.rmtree(cache_root() / "inputs")
    theirs("splits.train.inputs.0.name", name)
    done = cli("run", "out", "-o", "again")
    assert (done.status, name in done.err, "--print" in done.err) == (2, True, True)


@pytest.mark.parametrize("link", ["data", "tokenizer", ".turnloom-build", ".turnloom-build/next"])
def test_nothing_is_removed_or_written_through_a_link(link, theirs, cli, tmp_path):
    outside, inside = shutil.copytree("out/data", tmp_path / "outside"), tmp_path / "here/out" / link
    (outside / "mine.partial").write_text("mine")
    shutil.rmtree(inside, ignore_errors=True)
    inside.parent.mkdir(exist_ok=True)
    inside.symlink_to(outside)
    before, done = files_of(outside), cli("run", "out", "--overwrite")
    assert (done.status, "is a symbolic link" in done.err, files_of(outside)) == (2, True, before)


def test_showing_offers_to_run_no_code_of_a_tokenizer(theirs, cli, tmp_path, monkeypatch):
    folder, asked = tmp_path / "here/out/tokenizer", []
    config = {"do_lower_case": False, "auto_map": {"AutoTokenizer": [None, "own.Own"]}, "tokenizer_class": "Own"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    shutil.copy("planted.py", folder / "own.py")
    monkeypatch.setattr("builtins.input", lambda question: asked.append(question) or "y")
    cli("show", "out")
    assert (asked, (tmp_path / "here/ran").exists()) == ([], False)


@pytest.mark.parametrize("command", [["show"], ["verify"], ["run", "--print"]])
@pytest.mark.parametrize("path", ["recipe", "recipe.settings", "corpus.options", "splits.train.inputs"])
def test_a_manifest_that_lacks_a_key_gives_one_message(path, command, theirs, cli):
    theirs(path)
    done = cli(*command, "out")
    assert (done.status, f"is not turnloom's (it lacks '{path.rpartition('.')[2]}')" in done.err) == (2, True)
