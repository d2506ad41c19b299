import numpy as np
import pytest

import turnloom
from support import rows_of, sample, talk
from turnloom import Addressee, CrossEncoder, Speaker

TALK = talk(["a b", "c", "d"], [1, 2, 1], [-1, 0, 1])
SMALL = {"max_seq_length": 9, "max_utr_num": 4, "graph": True}


def edges(row):
    return ["".join(map(str, turn)) for turn in np.reshape(row["reply_mask_utr2word_flatten"], (4, -1))]


def test_speaker(toy):
    row = turnloom.prepare(rows_of(TALK), Speaker(tokenizer=toy, **SMALL))[0]
    assert (row["utr_lens"], edges(row)) == ([3, 2, 3, 0], ["333220000", "111332220", "000113330", "000000000"])


def test_addressee_hides_the_responses_link_and_counts_those_with_none(toy, tmp_path):
    rows, recipe = rows_of(talk(["a", "b"], [1, 2], [-1, -1]), TALK), Addressee(tokenizer=toy, **SMALL)
    (row,) = turnloom.prepare(rows, recipe)
    assert edges(row) == ["333220000", "111330000", "000003330", "000000000"]
    assert (row["rsp_position"], row["label_ids"], "label_weights" in row) == ([2], [0, 1, 0, 0], False)
    assert turnloom.build(rows, recipe, tmp_path)["splits"]["train"]["skipped"] == {"response with no addressee": 1}


def test_a_negative_keeps_the_true_link(toy):
    rows = turnloom.prepare(rows_of(TALK, talk(["a", "e f"], [1, 2])), CrossEncoder(tokenizer=toy, **SMALL))
    assert (rows[0]["utr_lens"], edges(rows[0])[:3]) == ([3, 2, 2, 0], ["333220000", "111332200", "000113300"])
    assert (rows[1]["utr_lens"], edges(rows[1])[:3]) == ([3, 2, 3, 0], ["333220000", "111332220", "000113330"])


@pytest.mark.parametrize("corpus", ["ubuntu-irc", "focus"])
@pytest.mark.parametrize("recipe", [Addressee, Speaker, CrossEncoder])
def test_the_graph_follows_cut_turns_and_tokens(recipe, corpus):
    for row in turnloom.prepare(sample(corpus), recipe(max_seq_length=30, max_utr_num=4, graph=True)):
        assert sum(row["utr_lens"]) == sum(row["input_mask"])
        own = np.reshape(row["reply_mask_utr2word_flatten"], (4, 30)) == 3
        assert own.sum(axis=1).tolist() == row["utr_lens"]
        assert all(len(set(np.array(row["speaker_ids"])[tokens]) - {0}) <= 1 for tokens in own)


def test_links_are_needed(toy):
    with pytest.raises(turnloom.InputError, match="needs the column reply_to"):
        turnloom.prepare(rows_of(TALK).remove_columns("reply_to"), Speaker(tokenizer=toy, graph=True))


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("recipe", [Addressee, Speaker, CrossEncoder])
def test_the_originals_arrays(recipe, graph, shared):
    folder = shared / "expected/fine_tuning"
    talks = turnloom.load_dataset("ubuntu-irc", data_files=folder / "train.json", split="train")
    rows = turnloom.prepare(talks, recipe(graph=graph, **({"negatives": 0} if recipe is CrossEncoder else {})))
    expected = np.load(folder / f"{recipe.name}{'-gift' * graph}.npz")
    assert rows.column_names == list(expected)
    for name, values in rows.to_dict().items():
        np.testing.assert_array_equal(values, expected[name], err_msg=name)
