"""The arguments of `load_dataset`, and downloads."""

import gzip
import os
from urllib.parse import urlsplit

import datasets
import pytest

import turnloom
from support import serving_folder
from turnloom import InputError, SettingsError
from turnloom.builders import _CORPORA

from .corpora import FIXTURES, irc, json_lines, plain, read, tarred, write, zipped


def talks(number):
    return json_lines(*(irc(f"answer {at}") for at in range(number)))


def sizes(**arguments):
    return turnloom.load_dataset("ubuntu-irc", **arguments).num_rows


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "data", {"train.json": talks(3), "valid.json": talks(2), "test.json": talks(1)})


def test_a_folder_has_its_splits_found_by_name(folder, caplog):
    write(folder, {"notes.json": "{}"})
    assert list(sizes(data_dir=folder).items()) == [("train", 3), ("validation", 2), ("test", 1)]
    assert "Not read" in caplog.text
    assert "notes.json" in caplog.text


def test_bare_data_files_are_the_training_split(folder):
    assert sizes(data_files=folder / "valid.json") == {"train": 2}
    assert sizes(data_files=[folder / "valid.json", folder / "test.json"]) == {"train": 3}
    assert sizes(data_files=f"{folder}/t*.json") == {"train": 4}
    assert sizes(data_files=folder) == {"train": 3, "validation": 2, "test": 1}


def test_named_splits_and_paths_below_data_dir(folder):
    assert sizes(data_dir=folder, data_files={"extra": "train.json", "test": ["valid.json"]}) == {"test": 2, "extra": 3}
    assert sizes(data_files={"validation": folder}) == {"validation": 2}


def test_split_expressions(folder):
    assert sizes(data_dir=folder, split="train[:2]+test") == 3
    parts = turnloom.load_dataset("ubuntu-irc", data_dir=folder, split=["test", datasets.Split.TRAIN])
    assert [len(part) for part in parts] == [1, 3]
    assert isinstance(
        turnloom.load_dataset("ubuntu-irc", data_dir=folder, streaming=True), datasets.IterableDatasetDict
    )


def test_one_relative_path_from_two_folders(tmp_path, monkeypatch):
    for number in (1, 2):
        monkeypatch.chdir(write(tmp_path / str(number), {"data/train.json": talks(number)}))
        assert sizes(data_dir="data") == {"train": number}


def test_a_file_with_no_records_is_an_empty_split_and_a_warning(tmp_path, caplog):
    write(tmp_path, {"train.tsv": "sentence\tlabel\n"})
    assert turnloom.load_dataset("glue/sst2", data_dir=tmp_path).num_rows == {"train": 0}
    assert "train.tsv gave no rows" in caplog.text


def test_no_member_of_an_archive_is_written_anywhere(tmp_path):
    files = {"../../train.json": talks(2).encode()}
    write(tmp_path / "a/b", {"x.zip": zipped(files), "x.tar": tarred(files)})
    for name in ("x.zip", "x.tar"):
        assert sizes(data_files=tmp_path / "a/b" / name, cache_dir=tmp_path / "a/b/cache") == {"train": 2}
    assert not list(tmp_path.rglob("train.json"))


@pytest.mark.parametrize(
    ("corpus", "arguments", "words"),
    [
        ("ubuntu_irc", {}, "Did you mean ubuntu-irc"),
        ("glue", {}, "glue/cola"),
        ("xnli/xx", {}, "xnli/zh"),
        ("glue/rte", {"name": "cola"}, "two"),
        ("ubuntu-irc", {"split": "dev"}, "no split dev. The files hold train"),
        ("ubuntu-irc", {"split": ["train", "dev"]}, "no split dev"),
        ("ubuntu-irc", {"colour": 1}, "no option colour"),
        ("ubuntu-irc", {"encoding": "rot13"}, "not a text encoding"),
        ("ubuntu-irc", {"on_error": "ignore"}, "skip"),
        ("ubuntu-irc", {"data_files": {"my split": "train.json"}}, "cannot name a split"),
        ("ubuntu-irc", {"data_files": []}, "data_files is empty"),
    ],
)
def test_bad_arguments(folder, corpus, arguments, words):
    with pytest.raises(SettingsError, match=words):
        turnloom.load_dataset(corpus, data_dir=folder, **arguments)


def test_a_page_saved_as_an_archive_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.zip is an HTML page"):
        sizes(data_files=write(tmp_path, {"a.zip": "<html>Sign in</html>"}) / "a.zip")


def test_a_zip_entry_whose_name_is_damaged(tmp_path):
    data = zipped({"train.json": talks(1)}).replace(b"train.json", b"\0rain.json")
    assert sizes(data_files=write(tmp_path, {"a.zip": data}) / "a.zip") == {"train": 1}


def test_missing_files(tmp_path):
    with pytest.raises(InputError, match="was not found"):
        sizes(data_files=tmp_path / "none.json")
    with pytest.raises(InputError, match="holds no file of the corpus"):
        sizes(data_dir=write(tmp_path, {"photo.png": "x"}))


def test_a_builder_whose_rows_differ_from_its_columns(folder):
    class Mine(turnloom.Corpus):
        corpus = "mine"

        def read(self, reader):
            return reader.lines(lambda line: {"text": line})

    with pytest.raises(SettingsError, match="gave the columns id, source, text"):
        turnloom.load_dataset(Mine, data_dir=folder)


@pytest.mark.parametrize("corpus", ["ubuntu-irc", "ouchi-tsuboi", "ubuntu-v2", "ecommerce", "dam-ids", "focus"])
def test_corpora_with_no_address_say_where_to_get_the_files(corpus):
    with pytest.raises(SettingsError, match=r"no direct download\. .*github\.com.*--data"):
        turnloom.load_dataset(corpus)


_TABS, _PAIRS = FIXTURES["douban"].data, "Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t1\t2\ta\tb\n0\t3\t4\tc\td\n"
_MIXED = "language\tgold_label\tsentence1\tsentence2\nfr\tneutral\ta\tb\nde\tneutral\tc\td\n"
_VERSIONS = ("train_self_original", "train_self_revised", "train_both_original", "valid_self_original")
PUBLISHED = {
    "ubuntu-v1": (
        {"ubuntu_data.zip": zipped({f"u/{name}.txt": _TABS for name in ("train", "valid", "test", "vocab")})},
        {"train": 3, "validation": 3, "test": 3},
    ),
    "douban": (
        {"DoubanConversaionCorpus.zip": zipped({"train.txt": _TABS, "dev.txt": _TABS})},
        {"train": 3, "validation": 3},
    ),
    "personachat": (
        {"personachat.tgz": tarred({f"personachat/{name}.txt": FIXTURES["personachat"].data for name in _VERSIONS})},
        {"train": 2, "validation": 2},
    ),
    "glue/cola": (
        {"CoLA.zip": zipped({"CoLA/train.tsv": "ab\t1\t\tHi.\n", "CoLA/original/raw/in_domain_dev.tsv": "x"})},
        {"train": 1},
    ),
    "glue/mrpc": (
        {"msr_paraphrase_train.txt": _PAIRS, "msr_paraphrase_test.txt": _PAIRS, "mrpc_dev_ids.tsv": "3\t4\n"},
        {"train": 1, "validation": 1, "test": 2},
    ),
    "xnli/fr": (
        {
            "XNLI-MT-1.0.zip": zipped(
                {"MT/multinli/multinli.train.fr.tsv": FIXTURES["xnli"].data, "MT/xnli/xnli.dev.en.tsv": "x"}
            ),
            "XNLI-1.0.zip": zipped({"XNLI-1.0/xnli.dev.tsv": _MIXED, "XNLI-1.0/xnli.test.tsv": _MIXED}),
        },
        {"train": 2, "validation": 1, "test": 1},
    ),
}


@pytest.mark.parametrize("corpus", PUBLISHED)
def test_with_no_files_a_corpus_is_downloaded_once(corpus, tmp_path, monkeypatch):
    files, expected = PUBLISHED[corpus]
    builder, requests = _CORPORA[corpus.partition("/")[0]], []
    real = builder._addresses
    with serving_folder(write(tmp_path / "site", files), requests) as site:

        def local(self):
            return [f"{site}/{address.rpartition('/')[2]}" for address in real(self)]

        monkeypatch.setattr(builder, "_addresses", local)
        first = turnloom.load_dataset(corpus, cache_dir=tmp_path / "cache")
        assert first.num_rows == expected
        assert {urlsplit(path).path[1:] for _, path in requests} == set(files)
        requests.clear()
        assert turnloom.load_dataset(corpus, cache_dir=tmp_path / "cache").cache_files == first.cache_files
        assert requests == []
        # This server sends no ranges, so a zip cannot be read in place.
        streamed = turnloom.load_dataset(corpus, streaming=True, split="train", cache_dir=tmp_path / "other")
        assert plain(streamed) == plain(first["train"])


def test_an_address_is_fetched_again_only_when_it_changes(folder, tmp_path, caplog):
    requests = []
    with serving_folder(folder, requests) as site:
        arguments = {"data_files": f"{site}/train.json", "cache_dir": tmp_path / "cache"}
        assert sizes(**arguments) == {"train": 3}
        requests.clear()
        assert sizes(**arguments) == {"train": 3}
        assert {method for method, _ in requests} == {"HEAD"}
        write(folder, {"train.json": talks(3).replace("answer 0", "answer 9")})
        os.utime(folder / "train.json", (1e9, 1e9))
        assert turnloom.load_dataset("ubuntu-irc", **arguments)["train"][0]["utterances"][-1] == "answer 9"
        with pytest.raises(InputError, match=r"none\.json was not found"):
            sizes(data_files=f"{site}/none.json")
    assert turnloom.load_dataset("ubuntu-irc", **arguments)["train"][0]["utterances"][-1] == "answer 9"
    assert "the copy downloaded earlier is used" in caplog.text


def test_a_page_that_was_downloaded_in_place_of_a_corpus_is_not_kept(tmp_path, monkeypatch):
    with serving_folder(write(tmp_path / "site", {"a.zip": "<!DOCTYPE html><html>Too busy</html>"})) as site:
        monkeypatch.setattr(_CORPORA["douban"], "_addresses", lambda _: [f"{site}/a.zip"])
        with pytest.raises(InputError, match="HTML page"):
            turnloom.load_dataset("douban", cache_dir=tmp_path / "cache")
        write(tmp_path / "site", {"a.zip": zipped({"train.txt": _TABS})})
        assert turnloom.load_dataset("douban", cache_dir=tmp_path / "cache").num_rows == {"train": 3}


def test_streaming_from_an_address_stores_nothing(folder, tmp_path):
    write(folder, {"train.json.gz": gzip.compress(talks(3).encode())})
    with serving_folder(folder) as site:
        found = read("ubuntu-irc", f"{site}/train.json.gz", cache_dir=tmp_path / "cache")
    assert found == read("ubuntu-irc", folder / "train.json")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size]
