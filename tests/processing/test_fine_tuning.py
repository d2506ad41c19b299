import itertools

import pytest

import turnloom
from support import rows_of, talk
from turnloom import Addressee, CrossEncoder, Speaker

TALK = talk(["a b", "c", "d", "e"], [1, 2, 1, 2], [-1, 0, 1, 0])
SEQUENCE = {
    "input_sents": [2, 10, 11, 2, 12, 2, 13, 2, 14, 3, 0],
    "input_mask": [1] * 10 + [0],
    "segment_ids": [0] * 11,
    "speaker_ids": [1, 1, 1, 2, 2, 1, 1, 2, 2, 2, 0],
    "cls_positions": [0, 3, 5, 7, 0],
}
SMALL = {"max_seq_length": 11, "max_utr_num": 5}


def endings(letters):
    return rows_of(*(talk(["a", letter], [1, 2]) for letter in letters))


def test_addressee(toy):
    square = [[0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [1, 0, 1, 0, 0], [0, 0, 0, 0, 0]]
    labels = {"label_ids": list(itertools.chain(*square)), "label_weights": [0.0, 1.0, 1.0, 1.0, 0.0]}
    assert turnloom.prepare(rows_of(TALK), Addressee(tokenizer=toy, **SMALL))[0] == SEQUENCE | labels


def test_speaker_hides_the_responder_and_skips_a_new_one(toy, tmp_path):
    rows, recipe = rows_of(talk(["a", "b"], [1, 2]), TALK), Speaker(tokenizer=toy, **SMALL)
    hidden = {"speaker_ids": [1, 1, 1, 2, 2, 1, 1, 0, 0, 0, 0], "rsp_position": [3], "label_ids": [0, 1, 0, 0, 0]}
    assert turnloom.prepare(rows, recipe).to_list() == [SEQUENCE | hidden]
    assert turnloom.build(rows, recipe, tmp_path)["splits"]["train"]["skipped"] == {"new responder": 1}


def test_cross_encoder(toy):
    rows = turnloom.prepare(rows_of(TALK, talk(["a", "f g"], [1, 3])), CrossEncoder(tokenizer=toy, **SMALL))
    assert rows[:2] == {
        "ctx_id": [0, 0],
        "rsp_id": [0, 1],
        "input_sents": [[2, 10, 11, 12, 13, 3, 14, 3, 0, 0, 0], [2, 10, 11, 12, 13, 3, 15, 16, 3, 0, 0]],
        "input_mask": [[1] * 8 + [0] * 3, [1] * 9 + [0] * 2],
        "segment_ids": [[0] * 6 + [1, 1, 0, 0, 0], [0] * 6 + [1, 1, 1, 0, 0]],
        "speaker_ids": [[0, 1, 1, 2, 1, 0, 2, 2, 0, 0, 0], [0, 1, 1, 2, 1, 0, 2, 2, 2, 0, 0]],
        "label_ids": [1.0, 0.0],
    }


@pytest.mark.parametrize("shuffle", [False, True])
def test_negatives_differ_from_the_truth_and_each_other_and_stay_together(toy, shuffle):
    data = dict.fromkeys(["train", "test"], endings("bcdefghijklm"))
    rows = turnloom.prepare(data, CrossEncoder(tokenizer=toy, shuffle=shuffle))
    for split, size in (("train", 2), ("test", 10)):
        groups = [list(run) for _, run in itertools.groupby(rows[split], key=lambda row: row["ctx_id"])]
        order = [group[0]["ctx_id"] for group in groups]
        assert (sorted(order), order == sorted(order)) == (list(range(12)), not shuffle)
        for group in groups:
            assert [row["label_ids"] for row in group] == [1.0] + [0.0] * (size - 1)
            assert len({row["input_sents"][3] for row in group}) == size
            assert all(row["input_sents"][3] == 11 + row["rsp_id"] for row in group)


def test_a_negative_never_has_the_true_tokens(toy):
    rows = turnloom.prepare(endings("bbbBc"), CrossEncoder(tokenizer=toy, negatives=3))
    assert {row["input_sents"][3] for row in rows if row["ctx_id"] < 4 and not row["label_ids"]} == {12}
    with pytest.raises(turnloom.InputError, match="--negatives 0"):
        turnloom.prepare(endings("bb"), CrossEncoder(tokenizer=toy))


@pytest.mark.parametrize(
    ("corpus", "text", "responses", "labels"),
    [
        ("ubuntu-v1", "0\ta\tb\n1\ta\tc\n1\td\te\n", [11, 12, 14], [0, 1, 1]),
        ("personachat", "1 your persona: z\n2 a\tb\t\tc|d|b\n", [11, 12, 13], [1, 0, 0]),
    ],
)
def test_a_corpus_keeps_its_own_candidates(corpus, text, responses, labels, toy, tmp_path):
    (tmp_path / "test.txt").write_text(text)
    rows = turnloom.prepare(turnloom.load_dataset(corpus, data_dir=tmp_path, split="test"), CrossEncoder(tokenizer=toy))
    assert ([ids[ids.index(3) + 1] for ids in rows["input_sents"]], list(rows["label_ids"])) == (responses, labels)
    assert rows[0]["ctx_id"] == rows[1]["ctx_id"]


@pytest.mark.parametrize("recipe", [Addressee, CrossEncoder])
def test_speakers_stay_with_their_tokens_under_truncation(recipe, toy):
    rows = rows_of(talk(["a " * 20, "b " * 9, "c " * 30], [1, 2, 3]), talk(["a", "c " * 12], [1, 3]))
    for row in turnloom.prepare(rows, recipe(tokenizer=toy, **SMALL)):
        assert row["input_mask"] == [1] * 11
        said = {pair for pair in zip(row["input_sents"], row["speaker_ids"], strict=True) if pair[0] >= 10}
        assert {(10, 1), (12, 3)} <= said <= {(10, 1), (11, 2), (12, 3)}


@pytest.mark.parametrize("recipe", [Addressee, Speaker, CrossEncoder])
def test_the_transformers_style_only_renames(recipe, toy):
    rows = rows_of(TALK, talk(["a", "b", "c"], [1, 2, 1]))
    names = {
        "input_sents": "input_ids",
        "input_mask": "attention_mask",
        "segment_ids": "token_type_ids",
        "label_ids": "labels",
    }
    renamed = turnloom.prepare(rows, recipe(tokenizer=toy)).rename_columns(names)
    assert turnloom.prepare(rows, recipe(tokenizer=toy, style="transformers")).to_dict() == renamed.to_dict()
