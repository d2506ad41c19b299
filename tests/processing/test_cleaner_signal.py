"""What takes a shortcut or a wrong label away."""

import itertools

import numpy as np
import pytest
import tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import turnloom
from support import TOY_VOCABULARY, numbered_talks, rows_of, sample, talk
from turnloom import CrossEncoder, MpcBert
from turnloom.processing.toolkit import hard_negatives


def arrays(rows, recipe):
    return turnloom.prepare(rows, recipe).with_format("numpy")[:]


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_words_are_chosen_whole_and_at_the_same_rate(name):
    tokenizer, talks = AutoTokenizer.from_pretrained(name), sample("ubuntu-irc")
    settings = {
        "tokenizer": name,
        "objectives": ["mlm"],
        "shuffle": False,
        "dupe_factor": 20,
        "max_utr_num": 20,
        "max_seq_length": 512,
    }
    usual, whole = (arrays(talks, MpcBert(whole_word_masking=on, **settings)) for on in (False, True))
    shares = [rows["masked_lm_weights"].sum() / rows["input_mask_mlm_nsp"].sum() for rows in (usual, whole)]
    assert shares[1] == pytest.approx(shares[0], abs=0.005)

    def partly_chosen(rows):
        found = 0
        for row, turns in zip(range(len(rows["masked_lm_ids"])), itertools.cycle(talks["utterances"])):
            spaced = [" " * (at > 0) + turn.removeprefix(" " * (at > 0)) for at, turn in enumerate(turns)]
            encoded = tokenizer(spaced, add_special_tokens=False)
            words = [(at, word) for at in range(len(turns)) for word in [None, *encoded.word_ids(at)]]
            if "roberta" in name:  # which has two marks before the response
                words.insert(words.index((len(turns) - 1, None)), (0, None))
            chosen = set(rows["masked_lm_positions"][row][rows["masked_lm_weights"][row] > 0])
            found += len({words[at] for at in chosen} & {word for at, word in enumerate(words) if at not in chosen})
        return found

    assert partly_chosen(usual) > partly_chosen(whole) == 0


def test_a_words_tokens_share_one_treatment_and_a_short_row_still_has_a_target(toy):
    recipe = MpcBert(tokenizer=toy, objectives=["mlm"], whole_word_masking=True, dupe_factor=300)
    rows = arrays(rows_of(talk(["ass", "bss"], [1, 2])), recipe)
    assert {tuple(positions[:4]) for positions in rows["masked_lm_positions"]} == {(1, 2, 3, 0), (5, 6, 7, 0)}
    masked = (rows["input_ids_mlm_nsp"] == 4).sum(axis=1)
    assert (set(masked), (masked > 0).mean()) == ({0, 3}, pytest.approx(0.8, abs=0.07))


def test_a_vocabulary_that_marks_no_words_is_refused():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({token: at for at, token in enumerate(TOY_VOCABULARY)}, []))
    recipe = MpcBert(
        tokenizer=PreTrainedTokenizerFast(tokenizer_object=backend), objectives=["mlm"], whole_word_masking=True
    )
    with pytest.raises(turnloom.TokenizerError, match="Leave out --whole-word-masking"):
        turnloom.prepare(rows_of(talk(["a", "b"], [1, 2])), recipe)


def test_by_default_snd_has_no_speaker_ids_and_iss_all_its_labels():
    talks = sample("ubuntu-irc")
    usual, clean = arrays(talks, MpcBert(original=True)), arrays(talks, MpcBert())
    assert usual["speaker_ids_snd"].any()
    assert not clean["speaker_ids_snd"].any()
    changed = [name for name in clean if not np.array_equal(clean[name], usual.get(name))]
    assert changed == ["masked_sr_all_labels", "speaker_ids_snd"]


def test_iss_names_every_earlier_turn_of_the_speaker(toy):
    recipe = MpcBert(tokenizer=toy, objectives=["iss"], max_utr_num=5, dupe_factor=30)
    rows = turnloom.prepare(rows_of(talk(list("abcde"), [1, 2, 1, 3, 1])), recipe)
    found = {row["masked_sr_positions"][0]: row["masked_sr_all_labels"] for row in rows}
    assert found == {2: [[1, 0, 0, 0, 0], [0] * 5], 4: [[1, 0, 1, 0, 0], [0] * 5]}


def negatives_of(rows, context=0):
    return [row["rsp_id"] for row in rows if row["ctx_id"] == context and not row["label_ids"]]


LOOKALIKES = [
    talk(["a b c", "d", "a b"], [1, 2, 1]) | {"thread": 0},
    talk(["x", "a b c e"], [1, 2]) | {"thread": 0},  # of the same thread
    talk(["x", "a b c e"], [1, 2]) | {"thread": 1},  # and its text in another
    talk(["x", "A  b"], [1, 2]) | {"thread": 2},  # the truth
    talk(["x", "a b c"], [1, 2]) | {"thread": 3},  # a turn of the context
    talk(["x", "c f"], [1, 2]) | {"thread": 4},
    talk(["x", "b g"], [1, 2]) | {"thread": 5},
    *(talk(["x", letter], [1, 2]) | {"thread": 6 + at} for at, letter in enumerate("hijklmnop")),
]


def test_hard_negatives_match_the_context_but_not_its_thread_or_text(toy):
    rows = rows_of(*LOOKALIKES)
    drawn = [
        negatives_of(turnloom.prepare(rows, CrossEncoder(tokenizer=toy, hard_negatives=1, seed=seed)))
        for seed in range(6)
    ]
    assert {tuple(each) for each in drawn} == {(5,), (6,)}


def test_random_negatives_fill_up_without_repeating_the_hard_ones(toy, tmp_path):
    rows, recipe = (
        rows_of(*LOOKALIKES[:1], *LOOKALIKES[5:]),
        CrossEncoder(tokenizer=toy, negatives=11, hard_negatives=3),
    )
    drawn = negatives_of(turnloom.prepare(rows, recipe))
    assert (set(drawn[:2]), sorted(drawn)) == ({1, 2}, list(range(1, 12)))
    changed = turnloom.build(rows, recipe, tmp_path)["splits"]["train"]["changed"]
    assert changed == {"hard negative drawn at random for want of a match": 1 + 3 * 11}


def test_hard_negatives_do_not_depend_on_batches():
    talks, recipe = sample("ubuntu-irc"), CrossEncoder(negatives=3, hard_negatives=2)
    streamed = [batch["rsp_id"] for batch in turnloom.stream(talks, recipe, batch_size=3, shuffle=False)]
    assert np.concatenate(streamed).tolist() == list(turnloom.prepare(talks, recipe)["rsp_id"])


def test_more_hard_negatives_than_negatives_are_refused():
    with pytest.raises(turnloom.SettingsError, match="Raise --negatives"):
        CrossEncoder(negatives=1, hard_negatives=2)


@pytest.mark.parametrize("streaming", [False, True])
def test_only_word_recipes_and_the_original_see_ubuntu_v2s_eou(streaming, toy, tmp_path):
    (tmp_path / "train.csv").write_text(
        "Context,Utterance,Label\na __eou__ b __eou__ __eot__ c __eou__ __eot__,d __eou__,1\n"
    )
    talks = turnloom.load_dataset("ubuntu-v2", data_dir=tmp_path, split="train", streaming=streaming)

    def row(recipe):
        return next(iter(turnloom.prepare(talks, recipe)))

    assert row(CrossEncoder(tokenizer=toy))["input_sents"][:8] == [2, 10, 11, 12, 3, 13, 3, 0]
    assert [turn["content"] for turn in row(turnloom.Chat(style="messages"))["messages"]] == ["a b", "c", "d"]
    assert row(turnloom.Dam(vocabulary=["d", "__eou__"]))["response"][:3] == [2, 3, 0]
    assert sum(row(CrossEncoder(tokenizer=toy, original=True))["input_mask"]) > 7


def test_an_eou_that_someone_typed_stays():
    (row,) = turnloom.prepare(rows_of(talk(["is __eou__ a word?", "no"], [1, 2])), turnloom.Chat(style="messages"))
    assert row["messages"][0]["content"] == "is __eou__ a word?"


def test_a_threads_responses_are_looked_up_once_however_many_rows_it_has(toy, monkeypatch):
    sizes, places = [], hard_negatives._places
    monkeypatch.setattr(
        hard_negatives, "_places", lambda ordered, values: sizes.append(len(values)) or places(ordered, values)
    )
    talks = numbered_talks(range(300)).add_column("thread", [min(at, 5) for at in range(300)])
    assert len(turnloom.prepare(talks, CrossEncoder(tokenizer=toy, hard_negatives=1))) == 600
    assert sum(sizes) < 300 * 20
