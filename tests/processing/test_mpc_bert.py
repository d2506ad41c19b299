import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from support import read_output, rows_of, run_python, sample, talk
from turnloom import MpcBert

CLS, SEP, MASK = 2, 3, 4
A, B, C, D, E, F, G, H = range(10, 18)
FORK = talk(["a b", "c", "d e", "f"], [1, 2, 3, 1], [-1, 0, 0, 1])
OTHER = talk(["u", "v", "w", "x y"], [1, 2, 3, 4], [-1, 0, 0, 2])
CHAIN = talk(["g", "h", "i"], [1, 2, 1])


@pytest.fixture(scope="module")
def run(toy):
    def run(*talks, **options):
        defaults = {"tokenizer": toy, "max_seq_length": 24, "dupe_factor": 40, "shuffle": False}
        rows = turnloom.prepare(rows_of(*talks), MpcBert(**defaults | options)).to_list()
        return rows[:: len(talks)]  # the copies of the first conversation

    return run


def view(row, name):
    size = sum(row[f"input_mask_{name}"])
    return [row[f"{kind}_{name}"][:size] for kind in ("input_ids", "segment_ids", "speaker_ids")]


def targets(row, weights, *names):
    return [tuple(row[name][slot] for name in names) for slot, weight in enumerate(row[weights]) if weight]


def unmasked(row):
    ids = view(row, "mlm_nsp")[0]
    for at, label in targets(row, "masked_lm_weights", "masked_lm_positions", "masked_lm_ids"):
        ids[at] = label
    return ids


def triples(row):
    names = [f"pointer_cd_positions_{end}{number}" for number in (1, 2, 3) for end in ("spk", "adr")]
    return targets(row, "pointer_cd_weights", *names)


def counts(tmp_path, toy, *talks, **options):
    recipe = MpcBert(tokenizer=toy, dupe_factor=8, **options)
    return turnloom.build(rows_of(*talks), recipe, tmp_path / "out", "arrow")["splits"]["train"]


def test_the_audit_finds_no_fault_in_real_conversations(shared, cli, tmp_path):
    data = shared / "data/ubuntu_irc/valid.json"
    done = cli("build", "mpc-bert", "--original", "--data", data, "--format", "tfrecord", "-o", tmp_path)
    assert done.status == 0
    audit = run_python(shared / "tools/audit_mpc_bert.py", data, *tmp_path.glob("data/*"))
    assert "6000 records" in audit.stdout
    assert audit.stdout.endswith(" 0 faults\n")


def test_the_four_views(run):
    rows = run(FORK, OTHER, original=True)
    assert len(rows[0]) == 38
    plain = [CLS, A, B, CLS, C, CLS, D, E, CLS, F, SEP]
    for row in rows:
        response = [33, 34] if row["next_sentence_labels"] == [1] else [F]
        assert unmasked(row) == [*plain[:8], SEP, *response, SEP]
        tail = [1] * (len(response) + 1)
        assert view(row, "mlm_nsp")[1:] == [[0] * 9 + tail, [1, 1, 1, 2, 2, 3, 3, 3, 0, *tail]]
        assert row["cls_positions"] == [0, 3, 5, 8, 0, 0, 0]
        assert view(row, "ar_msr_pcd") == [plain, [0] * 11, [1, 1, 1, 2, 2, 3, 3, 3, 0, 0, 0]]
        replies = targets(row, "adr_recog_weights", "adr_recog_positions", "adr_recog_labels")
        assert sorted(replies) == [(1, 0), (2, 0), (3, 1)]
        assert targets(row, "masked_sr_weights", "masked_sr_positions", "masked_sr_labels") == [(3, 0)]
        assert view(row, "msur")[::2] == [[MASK] * 3 + plain[3:], [1, 1, 1, 2, 2, 3, 3, 3, 1, 1, 1]]
        assert targets(row, "masked_sur_weights", "masked_sur_positions", "masked_sur_ids") == [
            (0, CLS),
            (1, A),
            (2, B),
        ]
        second, speakers = ([32, 33, 34], [3, 4, 4, 4]) if row["next_thread_labels"] == [1] else ([D, E], [3, 3, 3])
        assert view(row, "snd") == [
            [CLS, C, F, SEP, *second, SEP],
            [0] * 4 + [1] * len(speakers),
            [0, 2, 1, 1, *speakers],
        ]
    for name in ("next_sentence_labels", "next_thread_labels"):
        assert {row[name][0] for row in rows} == {0, 1}


def test_pointer_negatives_differ_from_the_positives_in_speaker_or_addressee(run):
    # Turn 4 replies to turn 0, but points at its addressee's latest turn, 2.
    rows = run(talk(list("abcde"), [1, 2, 1, 3, 2], [-1, 0, 1, 0, 0]))
    found = {triple for row in rows for triple in triples(row)}
    assert found == {(*two, *third) for two in [(1, 0, 4, 2), (4, 2, 1, 0)] for third in [(2, 1), (3, 0)]}
    only_one_pair = talk(list("abc"), [1, 2, 2], [-1, 0, 0])
    assert not any(map(triples, run(only_one_pair)))


def test_a_turn_without_a_parent_or_an_earlier_addressee_is_no_pointer(run):
    first_has_addressee = talk(list("abcd"), [1, 2, 1, 3], [-1, 0, 1, 0]) | {"addressees": [2, 1, 2, 1]}
    never_speaks = talk(list("abcd"), [1, 2, 2, 3], [-1, 0, 0, 1]) | {"addressees": [-1, 9, 9, 2]}
    assert not any(map(triples, run(first_has_addressee) + run(never_speaks)))


def test_negatives_are_drawn_for_every_copy_and_never_equal_the_truth(run):
    endings = [talk(["a", "b", last], [1, 2, 3], [-1, 0, 0]) for last in ("f", "F", "g", "h")]
    random = {unmasked(row)[-2] for row in run(*endings) if row["next_sentence_labels"] == [1]}
    assert random == {G, H}


def test_negatives_come_from_another_thread(run):
    endings = [talk(["a", "b", last], [1, 2, 3], [-1, 0, 0]) | {"thread": int(last > "d")} for last in "cdefgh"]
    assert {unmasked(row)[-2] for row in run(*endings) if row["next_sentence_labels"] == [1]} == {E, F, G, H}


def test_with_no_negative_the_pair_is_true_and_counted(tmp_path, toy):
    split = counts(tmp_path, toy, FORK, FORK)
    assert not read_output(tmp_path / "out")["next_sentence_labels"].any()
    assert split["changed"]["NSP pair left true for want of a negative"] > 0
    assert split["changed"]["SND pair left true for want of a negative"] > 0


def test_a_conversation_that_does_not_branch_borrows_its_threads(run):
    for row in run(CHAIN, FORK):
        assert not any(row["masked_sur_weights"])
        assert view(row, "msur")[0] == [CLS, G, CLS, H, CLS, 18, SEP]
        assert view(row, "snd")[0] == [CLS, C, F, SEP, D, E, SEP]
    with pytest.raises(turnloom.SettingsError, match="--objectives mlm,nsp,rur,iss,pcd"):
        run(CHAIN)


def test_an_empty_turn_is_its_cls_and_an_unlinked_response_has_no_link(run):
    (row,) = run(talk(["a", "", "b", " "], [1, 2, 3, 4], [-1, 0, 0, -1]), dupe_factor=1)
    assert view(row, "ar_msr_pcd")[0] == [CLS, A, CLS, CLS, B, CLS, SEP]
    assert sorted(targets(row, "adr_recog_weights", "adr_recog_positions", "adr_recog_labels")) == [(1, 0), (2, 0)]


def test_too_many_turns_keeps_the_last_and_renumbers(run, tmp_path, toy):
    long = talk(list("abcde"), [1, 2, 3, 4, 2], [-1, 0, 1, 2, 2])
    (row,) = run(long, max_utr_num=3, dupe_factor=1)
    assert view(row, "ar_msr_pcd")[::2] == [[CLS, C, CLS, D, CLS, E, SEP], [1, 1, 2, 2, 3, 3, 3]]
    assert sorted(targets(row, "adr_recog_weights", "adr_recog_positions", "adr_recog_labels")) == [(1, 0), (2, 0)]
    assert counts(tmp_path, toy, long, max_utr_num=3)["truncated"] == {"too many turns": 1}


def test_high_speaker_ids_are_renumbered_and_too_many_speakers_lose_turns(run, tmp_path, toy):
    (row,) = run(talk(list("abc"), [7, 16, 900], [-1, 0, 0]), dupe_factor=1)
    assert view(row, "msur")[2] == [1, 1, 2, 2, 3, 3, 3]
    (row,) = run(talk(list("abc"), [7, 15, 2], [-1, 0, 0]), dupe_factor=1)
    assert view(row, "msur")[2] == [7, 7, 15, 15, 2, 2, 2]
    crowd = talk(list("abcde"), [1, 2, 3, 4, 3], [-1, 0, 1, 2, 2])
    (row,) = run(crowd, max_speakers=2, dupe_factor=1)
    assert view(row, "msur")[2] == [1, 1, 2, 2, 1, 1, 1]
    assert counts(tmp_path, toy, crowd, max_speakers=2)["truncated"] == {"too many speakers": 1}


def test_truncation_takes_from_either_end_of_the_longest_turn(run):
    rows = run(talk(["a b c d e f", "g", "h"], [1, 2, 3], [-1, 0, 0]), max_seq_length=10, max_utr_num=3)
    kept = {tuple(view(row, "ar_msr_pcd")[0]) for row in rows}
    assert kept == {(CLS, *range(first, first + 4), CLS, G, CLS, H, SEP) for first in (A, B, C)}


def test_a_long_negative_shortens_no_other_view(run):
    wordy = talk(["u", "v", "w " * 40], [1, 2, 3], [-1, 0, 0])
    rows = run(FORK, wordy, max_seq_length=15)
    assert {len(view(row, "ar_msr_pcd")[0]) for row in rows} == {11}
    assert {(len(unmasked(row)), *row["next_sentence_labels"]) for row in rows} == {(11, 0), (15, 1)}


def test_a_random_replacement_is_never_special(run):
    rows = run(FORK, OTHER, masked_lm_prob=1.0, dupe_factor=300)
    shown = {
        row["input_ids_mlm_nsp"][at]
        for row in rows
        for (at,) in targets(row, "masked_lm_weights", "masked_lm_positions")
    }
    assert shown == {MASK, *range(5, 36)}


def test_objectives_choose_columns_and_change_no_other(run):
    (everything,), (some,) = run(FORK, OTHER, dupe_factor=1), run(FORK, OTHER, dupe_factor=1, objectives="snd,rur")
    views = [
        f"{kind}_{name}"
        for name in ("ar_msr_pcd", "snd")
        for kind in ("input_ids", "input_mask", "segment_ids", "speaker_ids")
    ]
    rur = ["adr_recog_positions", "adr_recog_labels", "adr_recog_weights"]
    assert set(some) == {*views, *rur, "cls_positions", "next_thread_labels"}
    assert all(some[name] == everything[name] for name in [*rur, "input_ids_snd"])
    assert 0 not in view(some, "ar_msr_pcd")[2]


def test_false_responses_and_lone_turns_are_counted(tmp_path, toy):
    rows = [row | {"label": label, "group": 0} for row, label in [(FORK, 1), (OTHER, 0), (talk(["a"], [1]), 1)]]
    split = counts(tmp_path, toy, *rows)
    assert (split["read"], split["written"], split["skipped"]) == (3, 8, {"false response": 1, "no context": 1})


def test_special_ids_and_padding_come_from_the_tokenizer():
    rows = turnloom.prepare(sample("ubuntu-irc"), MpcBert(tokenizer="FacebookAI/roberta-base", dupe_factor=1))
    arrays = rows.with_format("numpy")[:]
    ids, mask = arrays["input_ids_msur"], arrays["input_mask_msur"]
    assert (ids[mask == 0] == 1).all()
    assert (arrays["input_ids_snd"][:, 0] == 0).all()
    assert (ids[np.arange(len(ids)), mask.sum(axis=1) - 1] == 2).all()
    assert ((ids == 50264).sum(axis=1) == arrays["masked_sur_weights"].sum(axis=1)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"speakers": [1, 2]}, "speakers and utterances differ in length"),
        ({"speakers": [0, 1, 2, 3]}, "numbered from 1"),
        ({"reply_to": [-1, 0, 2, 1]}, "later or missing turn"),
        ({"utterances": ["a", None, "b", "c"]}, "missing value"),
    ],
)
def test_a_bad_row_of_any_dataset_is_named(run, change, message):
    with pytest.raises(turnloom.InputError, match=f"Row 1: .*{message}"):
        run(OTHER, FORK | change)


@pytest.mark.parametrize(
    "options", [{"objectives": "mlm,xyz"}, {"objectives": ()}, {"dupe_factor": 0}, {"max_seq_length": 14}]
)
def test_bad_settings_name_their_flag(options):
    with pytest.raises(turnloom.SettingsError, match="--" + next(iter(options)).replace("_", "-")):
        MpcBert(**options)


@st.composite
def talks(draw):
    size = draw(st.integers(2, 12))
    texts = st.lists(st.sampled_from(["a", "b", "[SEP]", "zs"]), max_size=15).map(" ".join)
    return {
        "utterances": [draw(texts) for _ in range(size)],
        "speakers": [draw(st.sampled_from([1, 2, 3, 40])) for _ in range(size)],
        "addressees": [draw(st.sampled_from([-1, 1, 2, 3, 77])) for _ in range(size)],
        "reply_to": [draw(st.integers(-1, turn - 1)) for turn in range(size)],
    }


@settings(max_examples=30)
@given(st.lists(talks(), min_size=1, max_size=4), st.integers(4, 9), st.integers(1, 30), st.integers(1, 4))
def test_every_row_is_well_formed(run, found, turns, spare, limit):
    width = 2 * turns + spare
    limits = {f"max_predictions_per_seq{name}": limit for name in ("", "_ar", "_sr", "_cd")}
    rows = run(*found, FORK, max_utr_num=turns, max_seq_length=width, max_utr_length=limit, dupe_factor=5, **limits)
    kept = min(turns, len(found[0]["utterances"]))
    speakers = found[0]["speakers"][-kept:]
    for row in rows:
        ids = view(row, "ar_msr_pcd")[0]
        assert [at for at, token in enumerate(ids) if token == CLS] == row["cls_positions"][:kept]
        assert (ids.count(SEP), unmasked(row).count(SEP), view(row, "snd")[0].count(SEP)) == (1, 2, 2)
        for name in ("mlm_nsp", "ar_msr_pcd", "msur", "snd"):
            assert not any(row[f"input_ids_{name}"][sum(row[f"input_mask_{name}"]) :])
            assert max(row[f"speaker_ids_{name}"]) <= 15
        for turn, parent in targets(row, "adr_recog_weights", "adr_recog_positions", "adr_recog_labels"):
            assert found[0]["reply_to"][turn - kept] == parent + len(found[0]["reply_to"]) - kept
        for turn, same in targets(row, "masked_sr_weights", "masked_sr_positions", "masked_sr_labels"):
            assert same < turn
            assert speakers[same] == speakers[turn]
        for one, to_one, two, to_two, third, to_third in triples(row):
            assert (to_one < one, to_two < two, to_third < third) == (True, True, True)
            assert (speakers[one], speakers[to_one]) == (speakers[two], speakers[to_two])
