"""Who can read the cache and an output, and a cache that cannot be written."""

import errno
import os

import datasets
import pytest

import turnloom
from support import run_python

CHAT = "id,user,text,reply_to\n1,ann,a,\n2,bob,b,1\n"


@pytest.fixture
def chat(tmp_path):
    before = os.umask(0o022)
    (tmp_path / "chat.csv").write_text(CHAT)
    yield tmp_path / "chat.csv"
    os.umask(before)


def open_bits(folder):
    """What anyone but the owner may do with anything in it."""
    return {path.stat().st_mode & 0o066 for path in [folder, *folder.rglob("*")]}


FORMS = {
    "as it is": lambda rows: rows,
    "lazy": lambda rows: rows.to_iterable_dataset().map(dict).shuffle(seed=0),
    "joined": lambda rows: datasets.concatenate_datasets(
        [rows, datasets.Dataset.from_list(rows.to_list(), rows.features)]
    ),
    "mixed": lambda rows: turnloom.mix({"open": datasets.Dataset.from_list(rows.to_list()), "mine": rows}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_an_output_is_as_open_as_its_input_and_the_cache_is_its_owners(mode, form, chat, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "default")
    chat.chmod(mode)
    talks = turnloom.load_dataset("messages", data_files=chat, split="train", cache_dir=tmp_path / "cache")
    for _ in range(2):
        turnloom.build(FORMS[form](talks), turnloom.Addressee(tokenizer=toy), tmp_path / "out", overwrite=True)
        assert open_bits(tmp_path / "out") == {mode & 0o066}
    assert (tmp_path / "cache/turnloom").stat().st_mode & 0o077 == 0
    assert form == "mixed" or not (tmp_path / "default").exists()


def test_so_is_a_page(chat, cli, toy, tmp_path):
    chat.chmod(0o600)
    arguments = ["addressee", "--corpus", "messages", "--data", chat, "--tokenizer", toy]
    assert cli("build", *arguments, "-o", tmp_path / "out").status == 0
    for name, shown in [("a.html", arguments), ("b.html", [tmp_path / "out"])]:
        assert cli("show", *shown, "--html", tmp_path / name).status == 0
        assert open_bits(tmp_path / name) == {0}


def test_a_cache_that_cannot_be_made_is_named(chat, cli, tmp_path):
    done = cli(
        "build", "addressee", "--corpus", "messages", "--data", chat, "--cache-dir", chat, "-o", tmp_path / "out"
    )
    assert (done.status, f"The cache {chat}/turnloom cannot be written" in done.err) == (2, True)
    assert "--cache-dir" in done.err


FULL = """
import resource, signal, sys, turnloom
from turnloom._samples import sample_folder

def attempt(step):
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    try:
        step()
    except turnloom.OutputError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    return step()

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
recipe, folder = turnloom.Addressee(tokenizer=sys.argv[1]), sample_folder("ubuntu-irc")
turnloom.prepare(turnloom.load_dataset("ubuntu-irc", data_dir=folder), recipe)  # or kernels would be compiled
talks = attempt(lambda: turnloom.load_dataset("ubuntu-irc", data_dir=folder, cache_dir=sys.argv[2]))
attempt(lambda: turnloom.prepare(talks, recipe))
"""


def test_a_cache_with_no_room_is_named_and_works_once_it_has_some(toy, tmp_path):
    lines = run_python("-c", FULL, toy, tmp_path).stdout.splitlines()
    start = f"The cache {tmp_path}/turnloom cannot be written: {os.strerror(errno.EFBIG)}. Free some space"
    assert [line[: len(start)] for line in lines] == [start] * 2
