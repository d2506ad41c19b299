"""The splits that files' names plainly give, or a refusal. No file is left out, and none is poured into train."""

import json

import pytest

import turnloom

from .corpora import irc, json_lines, write

TABLE = "id,user,text,reply_to\n1,ann,a,\n2,bob,b,1\n"


def sizes(corpus, folder, names, argument="data_dir"):
    text = TABLE if corpus == "messages" else json_lines(irc("a"))
    write(folder, dict.fromkeys(names.split(","), text))
    return turnloom.load_dataset(corpus, **{argument: folder}).num_rows


@pytest.mark.parametrize("argument", ["data_dir", "data_files"])
@pytest.mark.parametrize(
    ("corpus", "names", "expected"),
    [
        ("ubuntu-irc", "part1.json,part2.json,valid.json", {"train": 2, "validation": 1}),
        ("ubuntu-irc", "talks.json,dev/a.json,test.json", {"train": 1, "validation": 1, "test": 1}),
        ("messages", "train.csv,test.csv", {"train": 1, "test": 1}),
        ("messages", "Train_sent.csv,dev_sent.csv", {"train": 1, "validation": 1}),
        ("messages", "train/a.csv,train/b.csv,test/a.csv", {"train": 2, "test": 1}),
        ("messages", "part1.csv,part2.csv,valid.csv", {"train": 2, "validation": 1}),
        ("messages", "general.csv,dev.csv,test.csv", {"train": 3}),
        ("messages", "the train club.csv,test.csv", {"train": 2}),
    ],
)
def test_the_splits_that_the_names_give(corpus, names, expected, argument, tmp_path):
    assert sizes(corpus, tmp_path, names, argument) == expected


@pytest.mark.parametrize(
    ("corpus", "names"),
    [
        ("ubuntu-irc", "extra.json,train.json,valid.json"),
        ("ubuntu-irc", "all.json,test.json"),
        ("messages", "extra.csv,train.csv,test.csv"),
        ("messages", "all.csv,valid.csv"),
    ],
)
def test_a_file_that_may_be_of_any_split_is_refused(corpus, names, tmp_path):
    with pytest.raises(turnloom.InputError, match=rf"which split holds \S+{names.split(',')[0]}.*SPLIT=PATH"):
        sizes(corpus, tmp_path, names)


def test_only_a_file_of_another_format_is_passed_over(tmp_path, caplog):
    write(tmp_path, {"statistics.json": '{"rows": 1}'})
    assert sizes("ubuntu-irc", tmp_path, "talks.json,valid.json") == {"train": 1, "validation": 1}
    assert "statistics.json" in caplog.text
    write(tmp_path, {"part2.json": "<html>"})
    with pytest.raises(turnloom.InputError, match=r"part2\.json is an HTML page"):
        turnloom.load_dataset("ubuntu-irc", data_dir=tmp_path)


def test_a_folder_given_as_train_keeps_its_validation_file_out(tmp_path):
    sizes("ubuntu-irc", tmp_path, "part1.json,part2.json,valid.json")
    assert turnloom.load_dataset("ubuntu-irc", data_files={"train": tmp_path}).num_rows == {"train": 2}


def written(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        record = json.dumps({"question": name, "answer": "Yes."})
        (folder / name).write_text(f"question,answer\n{name},Yes.\n" if name.endswith("csv") else record)


def questions(**arguments):
    found = turnloom.load_dataset("conversations", **arguments)
    return {split: [turns[0] for turns in rows["utterances"]] for split, rows in found.items()}


@pytest.mark.parametrize("given", [["train", "test"], ["train/a.json", "test/a.json"], ["train/*", "test/*"]])
def test_folders_that_are_given_one_by_one_keep_their_splits(given, tmp_path):
    written(tmp_path, "train/a.json", "test/a.json")
    found = questions(data_files={"": [tmp_path / own for own in given]})
    assert found == {"train": ["train/a.json"], "test": ["test/a.json"]}


def test_the_folder_that_holds_all_files_names_no_split(tmp_path):
    written(tmp_path, "dev/a.json", "dev/b.json")
    assert list(questions(data_files={"": sorted(tmp_path.glob("dev/*"))})) == ["train"]


def test_the_whole_corpus_is_refused_among_the_files_of_a_shells_glob(tmp_path):
    written(tmp_path, "all.json", "train.json", "test.json")
    with pytest.raises(turnloom.InputError, match="not clear which split"):
        questions(data_files={"": sorted(tmp_path.iterdir())})


def test_a_testset_is_not_for_training(tmp_path):
    written(tmp_path, "trainset.json", "testset.json")
    assert questions(data_dir=tmp_path) == {"train": ["trainset.json"], "test": ["testset.json"]}


def test_a_split_in_another_format_is_read(tmp_path):
    written(tmp_path, "train.jsonl", "train.csv", "test.csv")
    assert questions(data_dir=tmp_path) == {"train": ["train.jsonl"], "test": ["test.csv"]}


def test_a_cards_folder_has_the_splits_that_its_names_give(tmp_path):
    written(tmp_path, "en/train-latest.jsonl", "en/val/0.jsonl", "fr/train.jsonl")
    (tmp_path / "README.md").write_text("---\nconfigs:\n- config_name: en\n  data_dir: en\n---\n")
    assert questions(data_dir=tmp_path) == {"train": ["en/train-latest.jsonl"], "validation": ["en/val/0.jsonl"]}
