import json

import pytest

from support import run_python
from turnloom._core.options import flag, options_of
from turnloom._samples import sample_folder
from turnloom.builders import _CORPORA
from turnloom.processing import _RECIPES


def test_list_names_every_recipe_and_corpus(cli):
    first_words = {line.split()[0] for line in cli("list").out.splitlines() if line.strip()}
    assert {*_RECIPES, *_CORPORA} <= first_words


@pytest.mark.parametrize("name", _RECIPES)
def test_every_setting_is_one_flag_with_help(name, cli):
    flags = [line.split()[0] for line in cli("build", name, "--help").out.splitlines() if line.startswith("  -")]
    assert len(flags) == len(set(flags))
    assert {flag(spec.name) for spec in options_of(_RECIPES[name])} | {"--on-error", "--limit"} <= set(flags)


def test_help_and_version_import_no_heavy_library():
    program = "import sys, turnloom.metrics; from turnloom._cli.main import main; main(['--help']); main(['--version'])"
    printed = run_python("-c", f"{program}; print({{'datasets', 'numba', 'pyarrow'}} & set(sys.modules))").stdout
    assert printed.endswith("\nset()\n")
    assert all(word in printed for word in ("build", "cache", "version 0."))


def test_help_gives_the_options_of_the_chosen_corpus(cli):
    chosen, default = (cli("build", "dam", *more, "--help").out for more in (["--corpus", "dam-ids"], []))
    assert ("--eos-id" in chosen, "--max-turns" in chosen, "--quoting" in chosen) == (True, False, False)
    assert ("--eos-id" in default, "opposite" in default, "--shuffle / --no-shuffle" in default) == (False, False, True)


def test_data_takes_several_paths_and_named_splits(cli, tmp_path):
    train, valid = (sample_folder("ubuntu-irc") / name for name in ("train.json", "valid.json"))
    assert cli("build", "addressee", "--data", train, valid, f"extra={train}", "--limit", 5, "-o", tmp_path).status == 0
    splits = json.loads((tmp_path / "manifest.json").read_text())["splits"]
    assert {name: split["written"] for name, split in splits.items()} == {"train": 5, "validation": 3, "extra": 5}


def test_one_split_is_built_with_the_vocabulary_of_train(cli, tmp_path):
    assert cli("build", "ioi", "--sample", "--split", "validation", "-o", tmp_path).status == 0
    assert [path.name for path in tmp_path.glob("data/*")] == ["validation-00000-of-00001.parquet"]
    assert "laptop" in (tmp_path / "vocabulary.txt").read_text().split()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build mpc-bret --sample -o out", "No such command"),
        ("build mpc-bert -o out", "Google Drive"),
        ("build mpc-bert --data nowhere.json -o out", "nowhere.json"),
        ("build mpc-bert --corpus ubuntu-ric --data x -o out", "Did you mean ubuntu-irc"),
        ("build mpc-bert --sample --data x -o out", "Leave out --data"),
        ("build mpc-bert --sample --split test -o out", "no split test"),
        ("build mpc-bert --sample --eos-id 1 -o out", "no option eos_id"),
        ("build mpc-bert --sample --objectives mlm,xyz -o out", "one of mlm, nsp"),
        ("build mpc-bert --sample --compression gzip -o out", "Only tfrecord"),
        ("build mpc-bert --sample -o nothing://out", "cannot be opened"),
        ("build ioi --sample --vectors nowhere.txt -o out", "nowhere.txt"),
        ("build chat --sample -o out", "--tokenizer"),
        ("show .", "no turnloom output"),
        ("verify nowhere", "no turnloom output"),
    ],
)
def test_bad_usage_gets_one_message_and_status_2(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli(*arguments.split())
    assert (done.status, done.out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in done.err
