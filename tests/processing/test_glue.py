import datasets
import numpy as np
import pytest

import turnloom
from support import assert_same_arrays, rows_of, sample
from turnloom import Glue

EXPECTED = (
    "cola-test-128 cola-validation-128 mnli-test-128 mnli-train-128 mnli-validation-128 mrpc-test-128 mrpc-train-128 "
    "mrpc-validation-128 mrpc-validation-32 sst2-test-32 sst2-validation-32 xnli-train-128 xnli-validation-128"
)


@pytest.mark.parametrize("name", EXPECTED.split())
def test_the_expected_arrays_are_reproduced(name, shared):
    assert {path.stem for path in shared.glob("expected/glue/*")} == set(EXPECTED.split())
    task, split, length = name.split("-")
    split += "_matched" if task == "mnli" and split != "train" else ""
    rows = turnloom.load_dataset(
        "xnli/zh" if task == "xnli" else f"glue/{task}", data_dir=shared / "data/glue", split=split
    )
    found = turnloom.prepare(rows, Glue(max_seq_length=int(length), original=True)).with_format("numpy")[:]
    assert_same_arrays(found, np.load(shared / f"expected/glue/{name}.npz"))


def test_the_layout_of_a_pair_and_of_a_single_text(toy):
    pairs = rows_of(
        {"sentence1": "a b", "sentence2": "c", "label": 1}, {"sentence1": "a " * 9, "sentence2": " ", "label": 0}
    )
    assert turnloom.prepare(pairs, Glue(tokenizer=toy, max_seq_length=7)).to_dict() == {
        "input_ids": [[2, 10, 11, 3, 12, 3, 0], [2, 10, 10, 10, 10, 10, 3]],
        "input_mask": [[1, 1, 1, 1, 1, 1, 0], [1] * 7],
        "segment_ids": [[0, 0, 0, 0, 1, 1, 0], [0] * 7],
        "label_ids": [1, 0],
    }


@pytest.mark.parametrize("room", [2, 5, 6])
def test_the_longer_text_loses_its_last_token_and_the_second_on_a_tie(toy, room):
    sizes = [(first, second) for first in range(9) for second in range(1, 9)]
    pairs = rows_of(*({"sentence1": "a " * first, "sentence2": "b " * second} for first, second in sizes))
    for (first, second), ids in zip(
        sizes, turnloom.prepare(pairs, Glue(tokenizer=toy, max_seq_length=room + 3))["input_ids"], strict=True
    ):
        while first + second > room:
            first, second = (first - 1, second) if first > second else (first, second - 1)
        assert (ids.count(10), ids.count(11)) == (first, second)


@pytest.mark.parametrize(
    ("style", "column", "labels", "names"),
    [
        ("texar", "label_ids", [1, 2, 0, -1], ["contradiction", "entailment", "neutral"]),
        ("transformers", "labels", [0, 1, 2, -100], ["entailment", "neutral", "contradiction"]),
    ],
)
def test_label_order_follows_the_style(style, column, labels, names, toy, tmp_path):
    rows = rows_of(*({"premise": "a", "hypothesis": "b", "label": label, "idx": 0} for label in (0, 1, 2, -1)))
    rows = rows.cast_column("label", datasets.ClassLabel(names=["entailment", "neutral", "contradiction"]))
    recipe = Glue(tokenizer=toy, style=style)
    assert list(turnloom.prepare(rows, recipe)[column]) == labels
    assert turnloom.build(rows, recipe, tmp_path)["labels"] == names
    assert (column in turnloom.prepare(rows.skip(3), recipe).column_names) == (style == "texar")


def test_a_score_stays_a_float(toy):
    rows = turnloom.prepare(rows_of({"sentence1": "a", "sentence2": "b", "label": 3.25}), Glue(tokenizer=toy))
    assert rows[0]["label_ids"] == 3.25


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_the_transformers_style_is_the_tokenizers_own_template(name):
    from transformers import AutoTokenizer

    pairs = sample("glue/mrpc").to_dict()
    found = turnloom.prepare(sample("glue/mrpc"), Glue(tokenizer=name, style="transformers")).to_dict()
    tokenizer = AutoTokenizer.from_pretrained(name)
    expected = tokenizer(pairs["sentence1"], pairs["sentence2"], padding="max_length", max_length=128)
    assert found == {**expected, "labels": pairs["label"]}


@pytest.mark.parametrize("columns", [{}, {"label": -1}])
def test_no_label_is_invented(columns, toy):
    rows = rows_of({"sentence": "a"} | columns)
    assert turnloom.prepare(rows, Glue(tokenizer=toy))[0]["label_ids"] == -1
    assert turnloom.prepare(rows, Glue(tokenizer=toy, original=True))[0]["label_ids"] == 0
