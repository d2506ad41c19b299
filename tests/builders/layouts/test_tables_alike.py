"""The same turns give the same rows, whatever holds them."""

import csv
import json

import datasets
import openpyxl
import pytest

import turnloom
from chat_templates import said
from turnloom._catalog.recognizing import corpus_of, files_at

from ..corpora import json_lines, write

TALKS = [
    [said("system", "Be brief."), said("user", 'Is it "hot"?\nTell @me.'), said("assistant", "007")],
    [said("user", "Flour?"), said("assistant", "1,5 kg"), said("user", "And café?"), said("assistant", "None.")],
]
BY_ROLE = [{"chat_id": at, **message} for at, talk in enumerate(TALKS) for message in talk]
BY_NAME = [
    {"id": at, "speaker": who, "text": text, "reply_to": to, "time": f"2024-03-01 10:0{at}:00"}
    for at, (who, text, to) in enumerate([("ida", "Hot?", None), ("ugo", "ida: no", 0), ("pia", "1,5 h", 0)])
]
PAIRS = [{"question": "Flour?", "answer": "1,5 kg"}, {"question": "Salt?\nHow much?", "answer": "007"}]
FORMS = ["csv", "xlsx", "parquet", "dataset", "stream"]


def loaded(records, form, folder, **options):
    path, rows = folder / f"a.{form}", records if form == "jsonl" else datasets.Dataset.from_list(records)
    if form in ("dataset", "stream"):
        return turnloom.from_dataset(rows if form == "dataset" else rows.to_iterable_dataset(), **options)
    cells = [] if form == "jsonl" else [list(records[0]), *(list(record.values()) for record in records)]
    if form == "csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(cells)
    elif form == "xlsx":
        book = openpyxl.Workbook()
        for row in [["Our chats"], [], *cells]:
            book.active.append(row)
        book.save(path)
    elif form == "parquet":
        rows.to_parquet(path)
    else:
        path.write_text(json_lines(*records), "utf-8")
    corpus = corpus_of(files_at([str(path)]), "utf-8", [f"{a}={b}" for a, b in options.get("columns", {}).items()])
    return turnloom.load_dataset(corpus, data_files=path, split="train", **options)


def columns_of(rows, names=("utterances", "speakers", "addressees", "reply_to", "thread", "messages")):
    return [{name: row[name] for name in names if name in row} for row in rows]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("table", "twin"),
    [
        (BY_ROLE, [{"messages": talk} for talk in TALKS]),
        (PAIRS, [{"messages": [said("user", own["question"]), said("assistant", own["answer"])]} for own in PAIRS]),
        ([{"messages": json.dumps(talk), "n": 1} for talk in TALKS], [{"messages": talk} for talk in TALKS]),
        (BY_NAME, BY_NAME),
    ],
    ids=["roles", "pairs", "lists in cells", "people"],
)
def test_a_table_gives_the_rows_of_its_twin_in_json(table, twin, form, tmp_path):
    expected, found = loaded(twin, "jsonl", tmp_path), loaded(table, form, tmp_path)
    assert columns_of(found) == columns_of(expected)
    assert len(expected) == 2
    recipe = turnloom.Chat(style="prompt-completion")
    assert columns_of(turnloom.prepare(found, recipe), ["prompt", "completion"]) == columns_of(
        turnloom.prepare(expected, recipe), ["prompt", "completion"]
    )


@pytest.mark.parametrize("form", ["jsonl", *FORMS])
@pytest.mark.parametrize("table", [BY_ROLE, BY_NAME, PAIRS], ids=["roles", "people", "pairs"])
def test_columns_maps_the_names_of_any_table(table, form, tmp_path):
    names = {name: f"spalte {at}" for at, name in enumerate(table[0])}
    renamed = [{names[name]: value for name, value in record.items()} for record in table]
    assert columns_of(loaded(renamed, form, tmp_path, columns=names)) == columns_of(loaded(table, "jsonl", tmp_path))


def test_a_loaded_dataset_keeps_its_splits_and_the_names_of_its_labels():
    rows = datasets.Dataset.from_list(BY_ROLE).class_encode_column("role")
    talks = turnloom.from_dataset(datasets.DatasetDict(train_sft=rows, test=rows.select(range(3))))
    assert {split: list(own["messages"]) for split, own in talks.items()} == {"train_sft": TALKS, "test": TALKS[:1]}


def test_a_loaded_dataset_is_read_as_it_was_selected():
    rows = datasets.Dataset.from_list(PAIRS)
    found = [turnloom.from_dataset(rows.select([at]))[0]["utterances"][1] for at in (1, 0)]
    assert found == ["007", "1,5 kg"]


def test_a_loaded_datasets_faults_name_the_row_and_the_columns():
    with pytest.raises(turnloom.InputError, match=r"title.*gold.*columns"):
        turnloom.from_dataset(datasets.Dataset.from_list([{"title": "a", "gold": "b"}]))
    with pytest.raises(turnloom.InputError, match="row 2: "):
        turnloom.from_dataset(datasets.Dataset.from_list([{"messages": TALKS[0]}, {"messages": []}]))


def test_a_folder_for_the_hub_keeps_the_configs_and_splits_of_its_card(tmp_path, build):
    card = """---
configs:
- config_name: flour
  data_files:
  - {split: train_sft, path: flour/one-*}
  - {split: held_out, path: flour/two-*}
- config_name: salt
  data_files: salt/*.jsonl
---
"""
    files = {"README.md": card, "salt/a.jsonl": json_lines(PAIRS[1])}
    files |= {"flour/one-0.jsonl": json_lines(*PAIRS), "flour/two-0.jsonl": json_lines(PAIRS[0])}
    talks = turnloom.load_dataset("conversations", "flour", data_dir=write(tmp_path / "hub", files))
    assert talks.num_rows == {"train_sft": 2, "held_out": 1}
    assert "--corpus conversations/flour" in build(files, status=1)
    assert build(files, "--corpus", "conversations/salt").targets == ["007"]
