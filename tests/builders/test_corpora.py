"""Each corpus's own rules."""

import json
import pickle

import numpy as np
import pytest

import turnloom
from turnloom import InputError, SettingsError
from turnloom._cache.provenance import Provenance

from .corpora import DAM_SPLIT, FIXTURES, focus, irc, json_lines, plain, read, write


@pytest.fixture
def rows(tmp_path):
    return lambda corpus, text, name="data", **options: read(corpus, write(tmp_path, {name: text}) / name, **options)


def test_irc_joins_the_answer_to_its_context(rows):
    assert rows("ubuntu-irc", json_lines(irc(other="ignored"))) == [
        {
            "id": "0",
            "utterances": ["the café wifi drops", "which card ?", "try alpha"],
            "speakers": [1, 2, 3],
            "addressees": [-1, 1, 1],
            "reply_to": [-1, 0, 0],
        }
    ]


def test_irc_keeps_the_latest_parent_and_counts_the_others(tmp_path):
    write(tmp_path, {"train.json": json_lines(irc(relation_at=[[1, 0], [1, 0], [2, 1]]))})
    talks = turnloom.load_dataset("ubuntu-irc", data_dir=tmp_path, split="train")
    assert talks[0]["reply_to"] == [-1, 0, 1]
    assert Provenance.of(talks).counts() == {"changed:extra parents dropped": 1}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ctx_spk": [1]}, "ctx_spk has 1 entries for 2 utterances"),
        ({"ctx_spk": [0, 1]}, "numbered from 1"),
        ({"ctx_spk": [1, 2**31]}, "whole number"),
        ({"ctx_adr": [-1, -2]}, "an addressee"),
        ({"relation_at": [[0, 1]]}, "later or missing"),
        ({"relation_at": [[9, 0]]}, "later or missing"),
        ({"relation_at": ["10"]}, "a reply and its parent"),
        ({"relation_at": [[1, 0.5]]}, "whole number"),
        ({"ans_idx": None}, "ans_idx must be a number"),
        ({"context": "ab"}, "context must be a list"),
        ({"context": ["a", None]}, "must be text"),
        ({"context": ["a", "\ud83d"]}, "surrogate"),
    ],
)
def test_irc_faults(rows, change, words):
    with pytest.raises(InputError, match=f"line 1: .*{words}"):
        rows("ubuntu-irc", json.dumps(irc(**change)))


def test_ouchi_numbers_people_and_infers_links(tmp_path, caplog):
    talk = [["ann", "a 1", "bo"], ["cy", "b 0", "ann"], ["ann", "c 1", "-"], ["bo", "d 0", "ann"]]
    write(tmp_path, {"5.json": json.dumps({"train": [talk, talk], "dev": [talk]}), "10.json": '{"test": []}'})
    splits = turnloom.load_dataset("ouchi-tsuboi/5", data_dir=tmp_path)
    assert splits.num_rows == {"train": 2, "validation": 1}
    row = splits["validation"][0]
    assert (row["speakers"], row["addressees"], row["reply_to"]) == ([1, 3, 1, 2], [2, 1, -1, 1], [-1, 0, -1, 2])
    assert row["utterances"][0] == "a 1"
    assert "end in 0 or 1" in caplog.text
    with pytest.raises(SettingsError, match="lengths 5, 10"):
        turnloom.load_dataset("ouchi-tsuboi", data_dir=tmp_path)


def test_candidates_are_grouped_by_consecutive_contexts(rows):
    found = rows("ubuntu-v1", '1\ta\t"b\tyes\n0\ta\t"b\t\n1\tc\tnull\n0\ta\t"b\tno\n')
    assert [row["group"] for row in found] == [0, 0, 1, 2]
    assert [row["label"] for row in found] == [1, 0, 1, 0]
    assert found[1]["utterances"] == ["a", '"b', ""]
    assert [found[0][name] for name in ("speakers", "addressees", "reply_to")] == [[1, 2, 1], [-1, 1, 2], [-1, 0, 1]]


def test_the_douban_filter_is_an_option_and_is_counted(tmp_path):
    def label(group, at):
        return int(at == 0) if group < 667 else group % 2

    text = "".join(f"{label(group, at)}\t问 {group}\t答 {at}\n" for group in range(1000) for at in range(10))
    write(tmp_path, {"test.txt": text, "train.txt": "1\t问\t答\n"})
    assert turnloom.load_dataset("douban", data_dir=tmp_path).num_rows == {"train": 1, "test": 10000}
    kept = turnloom.load_dataset("douban", data_dir=tmp_path, drop_one_sided_groups=True)
    assert kept.num_rows == {"train": 1, "test": 6670}
    assert kept["test"][-1]["group"] == 666
    assert Provenance.of(kept["test"]).counts() == {"skipped:group with no true or no false response": 3330}


@pytest.mark.parametrize("corpus", ["ubuntu-v1", "dam-ids"])
def test_6670_rows_in_are_6670_rows_out(tmp_path, corpus):
    numbers = range(6670)
    split = {"y": [n % 2 for n in numbers], "c": [[n // 10, 28270] for n in numbers], "r": [[n] for n in numbers]}
    data = pickle.dumps([split] * 3) if corpus == "dam-ids" else "".join(f"{n % 2}\t{n // 10}\t{n}\n" for n in numbers)
    found = turnloom.load_dataset(corpus, data_files={"test": write(tmp_path, {"a": data}) / "a"}, split="test")
    assert found["utterances"][:] == [[str(n // 10), str(n)] for n in numbers]


def test_ubuntu_v2_makes_a_row_of_each_distractor(rows):
    text = (
        'Context,Ground Truth Utterance,Distractor_10,Distractor_2\n"a, b __eou__ c __eou__ __eot__ d __eot__ ",t,y,x\n'
    )
    found = rows("ubuntu-v2", text)
    assert [row["utterances"] for row in found] == [["a, b __eou__ c __eou__", "d", last] for last in "txy"]
    assert [(row["label"], row["group"]) for row in found] == [(1, 0), (0, 0), (0, 0)]
    with pytest.raises(InputError, match="neither Label nor Distractor_0"):
        rows("ubuntu-v2", "Context,Utterance\na,b\n")


def test_dam_ids_has_three_splits_and_cuts_turns(tmp_path):
    write(tmp_path, {"data.pkl": pickle.dumps([DAM_SPLIT, {"y": [1], "c": [[3, 1, 4, 1]], "r": [[]]}, DAM_SPLIT])})
    splits = turnloom.load_dataset("dam-ids", data_dir=tmp_path)
    assert splits.num_rows == {"train": 2, "validation": 1, "test": 2}
    assert splits["train"][0]["word_ids"] == [[4, 5], [6], [7, 8]]
    douban = turnloom.load_dataset("dam-ids", data_dir=tmp_path, eos_id=1, split="validation")
    assert douban[0]["word_ids"] == [[3], [4], []]


@pytest.mark.parametrize("protocol", range(6))
def test_dam_ids_reads_numpy_arrays(rows, protocol):
    arrays = {
        "y": [np.int64(1), np.float32(0)],
        "c": np.asfortranarray(np.array(DAM_SPLIT["c"], ">i4")),
        "r": np.array([np.array(ids) for ids in DAM_SPLIT["r"]], object),
    }
    assert rows("dam-ids", pickle.dumps([arrays] * 3, protocol)) == rows("dam-ids", FIXTURES["dam-ids"].data)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_that_would_run_code_is_refused(rows, tmp_path, protocol):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(InputError, match=r"refused.*would run .*open"):
        rows("dam-ids", pickle.dumps([Touch()] * 3, protocol))
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"y": []}, "three splits"),
        ([[], [], []], "not a dict of the lists"),
        ([DAM_SPLIT | {"y": [1]}] * 3, "differ in length"),
        ([DAM_SPLIT | {"y": [1, 2]}] * 3, "train row 2: label 2"),
        ([{"y": [1] * 10, "c": [[4, 1, 5]] * 10, "r": [[6]] * 10}] * 3, "--eos-id"),
    ],
)
def test_dam_ids_faults(rows, data, words):
    with pytest.raises(InputError, match=words):
        rows("dam-ids", pickle.dumps(data))


def test_focus_keeps_each_round(rows):
    (row,) = rows("focus", json.dumps([focus()]))
    assert (row["id"], row["histories"]) == ("tower", [row["utterances"]])
    assert (row["persona_grounding"], row["knowledge_answer_index"]) == ([[1, 0]], [1])


def test_focus_test_files_have_no_labels(rows):
    absent = dict.fromkeys(["persona_grounding", "knowledge_answer_index", "knowledge_candidates"])
    (row,) = rows("focus", json.dumps({"data": [focus(dialogue1=["Where?"], knowledge_candidate=["k"], **absent)]}))
    assert (row["utterances"], row["knowledge_candidates"]) == (["Where?"], [["k"]])
    assert (row["persona_grounding"], row["knowledge_answer_index"]) == ([[-1, -1]], [-1])


@pytest.mark.parametrize(
    ("change", "words"),
    [({"dialogue1": list("abc")}, "has 3 texts"), ({"persona_grounding": [True]}, "1 flags for 2 personas")],
)
def test_focus_faults(rows, change, words):
    with pytest.raises(InputError, match=words):
        rows("focus", json.dumps([focus(**change)]))


def test_personachat_reads_both_personas_and_candidates(rows):
    text = "1 your persona: i ski.\n2 partner's persona: i row.\n3 hi\tyo\t\tno|yo\n4 and?\tso\n1 a\tb\n"
    first, second = rows("personachat", text)
    assert (first["persona"], first["partner_persona"]) == (["i ski."], ["i row."])
    assert first["histories"] == [["hi", "yo"], ["hi", "yo", "and?", "so"]]
    assert first["response_candidates"] == [["no", "yo"], []]
    assert (second["utterances"], second["persona"]) == (["a", "b"], [])
    assert rows("personachat", "1\xa0your\xa0persona: i ski.\n2\xa0a\tb\n")[0]["persona"] == ["i ski."]


def test_personachat_faults(rows, tmp_path):
    with pytest.raises(InputError, match="personas and no turns"):
        rows("personachat", "1 your persona: i ski.\n")
    with pytest.raises(InputError, match="over 500 rounds"):
        rows("personachat", "".join(f"{number} a\tb\n" for number in range(1, 502)))
    write(tmp_path / "all", dict.fromkeys(["train_self_original.txt", "train_both_revised.txt"], "1 a\tb\n"))
    with pytest.raises(SettingsError, match="both_revised, self_original"):
        read("personachat", tmp_path / "all")


@pytest.mark.parametrize(
    ("task", "text", "texts", "label"),
    [
        ("cola", 'ab01\t0\t*\t"Dog the\n', {"sentence": '"Dog the'}, "unacceptable"),
        ("sst2", "sentence\tlabel\nnull\t1\n", {"sentence": "null"}, "positive"),
        ("mrpc", "Quality\t#1 String\t#2 String\n1\ta\tb\n", {"sentence1": "a", "sentence2": "b"}, "equivalent"),
        ("qqp", "question1\tquestion2\tis_duplicate\na\t\t0\n", {"question1": "a", "question2": ""}, "not_duplicate"),
        ("mnli", "sentence1\tsentence2\tgold_label\na\tb\tNeutral\n", {"premise": "a", "hypothesis": "b"}, "neutral"),
        ("qnli", "question\tsentence\tlabel\na\tb\tentailment\n", {"question": "a", "sentence": "b"}, "entailment"),
        ("wnli", "sentence1\tsentence2\tlabel\na\tb\t1\n", {"sentence1": "a", "sentence2": "b"}, "entailment"),
    ],
)
def test_glue_has_the_hubs_columns(tmp_path, task, text, texts, label):
    found = turnloom.load_dataset("glue", task, data_dir=write(tmp_path, {"train.tsv": text}), split="train")
    assert plain(found) == [{"id": "0", **texts, "label": found.features["label"].str2int(label), "idx": 0}]


def test_only_a_test_file_may_lack_labels(rows):
    assert rows("glue/sst2", "index\tsentence\n0\tfine\n", "test.tsv")[0]["label"] == -1
    with pytest.raises(InputError, match=r"no column label.*test=PATH"):
        rows("glue/sst2", "sentence\tsentiment\nfine\t1\n", "mine.tsv")


def test_stsb_scores(rows):
    text = "index\tsentence1\tsentence2\tscore\n0\ta\tb\t2,5\n1\tc\td\t５．０\n"
    assert [row["label"] for row in rows("glue/stsb", text)] == [2.5, 5.0]
    with pytest.raises(InputError, match=r"line 4: score 7\.5 is not between 0 and 5"):
        rows("glue/stsb", text + "Total\t\t\t7.5\n")


def test_mrpc_from_microsofts_files(tmp_path):
    header = "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n"
    files = {
        "msr_paraphrase_train.txt": header + "1\t1\t2\ta\tb\n0\t3\t4\tc\td\n1\t3\t5\te\tf\n",
        "msr_paraphrase_test.txt": header + "0\t6\t7\tg\th\n",
        "mrpc_dev_ids.tsv": "3\t4\n",
    }
    splits = turnloom.load_dataset("glue/mrpc", data_dir=write(tmp_path, files))
    found = {split: [(row["sentence1"], row["idx"]) for row in part] for split, part in splits.items()}
    assert found == {"train": [("a", 0), ("e", 1)], "validation": [("c", 0)], "test": [("g", 0)]}
    with pytest.raises(InputError, match="lists ids only"):
        read("glue/mrpc", tmp_path / "mrpc_dev_ids.tsv")


def test_xnli_takes_one_language(tmp_path):
    files = {
        "multinli/multinli.train.de.tsv": "premise\thypo\tlabel\nja\tnein\tcontradictory\n",
        "multinli/multinli.train.fr.tsv": "premise\thypo\tlabel\noui\tnon\tcontradictory\n",
        "xnli.dev.tsv": "language\tgold_label\tsentence1\tsentence2\nfr\tneutral\tun\tb\nde\tentailment\teins\tb\n",
    }
    splits = turnloom.load_dataset("xnli/de", data_dir=write(tmp_path, files))
    found = {split: [(row["premise"], row["label"]) for row in part] for split, part in splits.items()}
    assert found == {"train": [("ja", 2)], "validation": [("eins", 0)]}
    assert Provenance.of(splits["validation"]).counts() == {"counts:rows in other languages": 1}
