"""The recipe for those who train their own linker."""

import datasets
import pytest
import torch
import transformers

import turnloom
from turnloom._samples import sample_folder

SAID = {
    "speaker": ["kim_1", "lee_2", "ravi_3", "kim_1", "lee_2"],
    "text": ["is the kiln free", "who has my brush", "kim_1: yes", "thanks", "found it"],
    "id": [0, 1, 2, 3, 4],
    "parent": [None, None, 0, 2, 1],
    "time": [0, 10, 30, 60, 100],
    "has_links": [True] * 5,
    "starts_thread": [True, True, False, False, False],
}


@pytest.fixture(scope="module")
def talks():
    return turnloom.cut(datasets.Dataset.from_dict(SAID), log_order=True)


def test_a_row_has_the_messages_before_it_and_itself_last(talks):
    recipe = turnloom.Parent(max_utr_num=4)
    rows = turnloom.prepare(talks, recipe)
    assert list(rows["labels"]) == [3, 1, 2, 0]
    assert [recipe.tokens.decode(ids) for ids in rows[1]["input_ids"]] == [
        "[CLS] [SEP]",
        "[CLS] is the kiln free [SEP] yes [SEP]",
        "[CLS] who has my brush [SEP] yes [SEP]",
        "[CLS] yes [SEP]",
    ]
    assert {name: rows[1][name] for name in ("candidate_mask", "same_speaker", "is_named", "seconds_before")} == {
        "candidate_mask": [0, 1, 1, 1],
        "same_speaker": [0, 0, 0, 1],
        "is_named": [0, 1, 0, 0],
        "seconds_before": [-1, 30, 20, 0],
    }
    assert (rows[2]["names_speaker"], rows[2]["same_speaker"]) == ([0, 0, 1, 0], [1, 0, 0, 1])


def test_what_has_no_sure_label_is_counted(talks, tmp_path):
    found = turnloom.build(talks, turnloom.Parent(max_utr_num=3), tmp_path / "far")["splits"]["train"]
    assert (found["written"], found["skipped"]["its parent is too far back"]) == (3, 1)
    partly = datasets.Dataset.from_dict(SAID | {"parent": [None] * 4 + [1]}).remove_columns(
        ["has_links", "starts_thread"]
    )
    rows = turnloom.cut(partly, log_order=True, linked_only=False)
    found = turnloom.build(rows, turnloom.Parent(), tmp_path / "partly")["splits"]["train"]
    assert (found["written"], found["skipped"]["its link is not a given one"]) == (1, 3)


def test_rows_that_the_links_chose_are_refused():
    talks = turnloom.load_dataset("irc-disentanglement", data_dir=sample_folder("irc-disentanglement"), split="train")
    with pytest.raises(turnloom.InputError, match="log_order=True"):
        turnloom.prepare(talks, turnloom.Parent())


def test_a_stock_model_for_multiple_choice_learns_the_rows(talks, toy):
    torch.manual_seed(0)
    recipe = turnloom.Parent(tokenizer=toy, max_utr_num=4)
    [batch] = turnloom.stream(talks, recipe, batch_size=4)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    model = transformers.BertForMultipleChoice(transformers.BertConfig(vocab_size=5000, **sizes)).eval()
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.01), []
    for _ in range(15):
        optimizer.zero_grad()
        losses.append(model(**{name: batch[name] for name in ("input_ids", "attention_mask", "labels")}).loss)
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.8 * losses[0]
