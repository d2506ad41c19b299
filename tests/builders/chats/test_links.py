"""Links that are inferred: the next turn of a dialogue, and the linker's predictions."""

import csv
import logging
import random
import subprocess
import sys
from collections import Counter
from importlib import resources

import datasets
import numpy as np
import pyarrow as pa
import pytest

import turnloom
from turnloom._cache.provenance import Provenance
from turnloom._core.arrow import STRING
from turnloom._samples import sample_folder
from turnloom.processing.messages.linker.words import words_of

from .fixtures import as_csv, assert_accounted_for, column, positions, read, stream, write

SAMPLE = sample_folder("irc-disentanglement")
LOG = (SAMPLE / "pottery.raw.txt").read_text()
TRUTH = [int(line.split()[0]) for line in (SAMPLE / "pottery.annotation.txt").read_text().splitlines()]


def table_of(said, **columns):
    """Each is a speaker and a minute, or only a speaker."""
    said = [own if isinstance(own, tuple) else (own, at) for at, own in enumerate(said)]
    own = {"speaker": [who for who, _ in said], "time": [1e9 + 60 * minute for _, minute in said]}
    return datasets.Dataset.from_dict({"text": [f"m{at}" for at in range(len(said))]} | own | columns)


def claims(rows):
    """For each row's response, the position of the turn that it is said to answer."""
    return {
        positions(row)[-1]: positions(row)[row["reply_to"][-1]] if row["reply_to"][-1] >= 0 else None for row in rows
    }


def group(size, seed=0, back=2, linked=0.6):
    """A messenger whose people, unlike IRC's, answer the last message but one, and name nobody."""
    rng = random.Random(seed)
    texts = [" ".join(f"w{rng.randrange(900)}" for _ in range(rng.randint(2, 9))) for _ in range(size)]
    parents = [at - (back or rng.randint(1, 4)) if at > 4 and rng.random() < linked else None for at in range(size)]
    return table_of([f"p{at % 7}" for at in range(size)], text=texts, id=list(range(size)), parent=parents)


def test_every_reply_of_two_people_is_a_response():
    said = [("kim", 0), ("kim", 1), ("lee", 2), ("lee", 3), ("kim", 200), ("kim", 300), ("lee", 301), ("kim", 2000)]
    rows = turnloom.cut(table_of(said))
    # Message 4 is a late answer, 5 follows its author's own after a pause, and 7 opens a new conversation.
    assert claims(rows) == {2: 1, 3: 1, 4: 3, 6: 5}
    assert [positions(row) for row in rows] == [[0, 1, 2], [0, 1, 2, 3], [0, 1, 2, 3, 4], [5, 6]]
    assert (rows[2]["addressees"], rows[2]["link_kind"], rows[2]["link_score"]) == (
        [-1, -1, 1, 1, 2],
        "next turn",
        None,
    )
    assert_accounted_for(Provenance.of(rows).counts())
    assert not len(turnloom.cut(table_of(said), linked_only=True))


def test_a_long_burst_keeps_what_it_answers_and_a_quote_its_parent():
    rows = turnloom.cut(table_of("abbbbbab", id=list(range(8)), parent=[None] * 7 + [0]), max_turns=3)
    assert [positions(row) for row in rows][-3:] == [[0, 4, 5], [4, 5, 6], [0, 6, 7]]
    assert column(rows, "link_kind")[-2:] == ["next turn", "given"]


def test_a_chat_of_two_is_split_with_no_turn_on_both_sides():
    messages = table_of("ab" * 400).remove_columns("time")
    assert len(turnloom.cut(messages)) == 799
    splits = turnloom.cut(messages, split_fractions=[0.5, 0.5])
    one, other = ({at for row in rows for at in positions(row)} for rows in splits.values())
    assert (len(one & other), len(one | other), min(len(one), len(other)) >= 200) == (0, 800, True)
    counts = sum((Provenance.of(rows).counts() for rows in splits.values()), Counter())
    assert sum(map(len, splits.values())) + counts["changed:inferred links between two splits dropped"] == 799


def test_every_reply_of_a_recorded_dialogue_is_a_response_with_no_addressee_made_up():
    rows = turnloom.cut(table_of("abccabde" + "aba", chat=[0] * 8 + [1] * 3).remove_columns("time"))
    assert claims(rows.select(range(7))) == {1: 0, 2: 1, 3: 1, 4: 3, 5: 4, 6: 5, 7: 6}
    assert (rows[5]["addressees"], rows[8]["addressees"]) == ([-1] * 7, [-1, 1, 2])


def test_a_reply_whose_parent_is_missing_gets_no_other():
    messages = table_of("abab", id=[0, 1, 2, 3], parent=[None, 99, None, 1])
    assert claims(turnloom.cut(messages)) == {2: 1, 3: 1}
    assert claims(turnloom.cut(turnloom.link(messages))) == {2: 1, 3: 1}


def test_link_names_no_parent_by_an_id_that_would_lead_elsewhere():
    found = turnloom.link(table_of("abb", id=[7, 7, 8]))
    assert (list(found["parent"]), list(found["link_kind"])) == ([None, "7", None], [None, "next turn", None])


def test_a_raw_log_gets_its_links_and_targets_for_every_objective(tmp_path, toy):
    path = write(tmp_path / "pottery.log", LOG)
    rows, counts = read("irc", path)
    right = [TRUTH[reply] == parent for reply, parent in claims(rows).items()]
    assert (len(right) >= 20, np.mean(right) >= 0.85, counts["counts:predicted links"]) == (True, True, len(rows))
    assert {row["link_kind"] for row in rows} == {"predicted"}
    assert (
        0.7
        <= min(column(rows, "link_score"))
        < 0.9
        <= min(column(stream("irc", path, min_link_score=0.9), "link_score"))
    )
    assert stream("irc", path, min_link_score=1) == []
    assert None in column(stream("irc", path, linked_only=False, min_link_score=1), "link_kind")
    talks = turnloom.load_dataset("irc", data_files=path, split="train")
    found = turnloom.build(talks, turnloom.MpcBert(tokenizer=toy), tmp_path / "out")["splits"]["train"]["counts"]
    assert all(found[f"{name} targets"] for name in ("MLM", "NSP", "RUR", "ISS", "PCD", "MSUR", "SND"))


def test_link_fills_parents_that_cut_then_uses(tmp_path):
    messages = turnloom.load_messages("irc", data_files=write(tmp_path / "pottery.log", LOG), split="train")
    found = turnloom.link(messages)
    assert (found[0]["parent"], found[0]["link_score"], found[1]["parent"]) == (None, None, found[0]["id"])
    assert list(found["text"]) == list(messages["text"])
    assert turnloom.metrics.links(found, TRUTH)["accuracy"] >= 0.8
    assert turnloom.cut(found).to_list() == turnloom.cut(messages).to_list()
    assert turnloom.link(found).to_list() == found.to_list()
    assert claims(turnloom.cut(turnloom.clean(found))) == claims(turnloom.cut(found))


def test_the_script_of_a_language_changes_no_link(tmp_path):
    latin = "abcdefghijklmnopqrstuvwxyz"
    cyrillic = "".join(chr(ord("а") + at) for at in range(26))
    other = LOG.translate(str.maketrans(latin + latin.upper(), cyrillic + cyrillic.upper()))
    ours, theirs = (claims(stream("irc", write(tmp_path / f"{at}.log", own))) for at, own in enumerate([LOG, other]))
    assert len(ours.items() & theirs.items()) >= 0.9 * len(ours) > 0


def test_words_in_any_script():
    texts = ["Kim_42: Привет،друг", "窑坏了 kim42", "", "🙂" + "é" * 400]
    words, names = words_of(pa.array(texts, STRING), pa.array(["KIM42", "приветствие"], STRING))
    assert np.diff(words.offsets).tolist() == [6, 4, 0, 1]  # each chunk of several words also comes joined
    assert words.wholes[2] == words.wholes[9] == names.wholes[0]
    assert (words.stems[3] == names.stems[1], words.wholes[3] == names.wholes[1]) == (True, False)


def test_a_labelled_corpus_gets_no_prediction_unless_its_links_are_hidden():
    messages = turnloom.load_messages("irc-disentanglement", data_dir=SAMPLE, split="train")
    assert set(turnloom.link(messages)["link_kind"]) == {"given", None}
    hidden = turnloom.link(messages.map(lambda _: {"parent": None}))
    assert turnloom.metrics.links(hidden, messages)["accuracy"] >= 0.8


def test_links_depend_on_no_other_chat_and_no_process(tmp_path):
    for at, lines in enumerate([LOG, LOG.replace("fennow", "orlick_2"), "".join(LOG.splitlines(True)[5:])]):
        write(tmp_path / "logs" / f"{at}.log", lines)

    def links(path, **more):
        messages = turnloom.load_messages("irc", data_files=str(path), split="train", **more)
        return [(row["parent"], row["link_score"]) for row in turnloom.link(messages)]

    alone = [own for at in range(3) for own in links(tmp_path / "logs" / f"{at}.log", streaming=True)]
    assert alone == links(tmp_path / "logs", num_proc=2)


def test_an_untuned_messenger_has_no_response_to_its_authors_own_message():
    rng = random.Random(0)
    said = [(who, 2 * at) for at in range(150) for who in [rng.choice("abcde")] * rng.randint(1, 3)]
    found = turnloom.link(table_of(said)).to_list()
    own = [row["link_score"] for row in found if row["parent"] and said[int(row["parent"][1:])][0] == row["speaker"]]
    assert (len(own) > 50, max(own) <= 0.5) == (True, True)


def test_a_chats_own_links_tune_the_linker_and_stay(caplog):
    messages = group(2000)
    with caplog.at_level(logging.INFO, "turnloom"):
        found = turnloom.link(messages).to_list()
    assert "was tuned on the links of 1 chat" in caplog.text
    given = [(row["parent"], row["link_kind"]) for row, old in zip(found, messages["parent"], strict=True) if old]
    assert given == [(str(parent), "given") for parent in messages["parent"] if parent]
    guessed = [row["position"] - int(row["parent"]) for row in found if row["link_kind"] == "predicted"]
    untuned = turnloom.link(messages.remove_columns("parent"))
    assert guessed.count(2) > 0.8 * len(guessed) > 0
    assert sum(row["parent"] == str(row["position"] - 2) for row in untuned) < 0.2 * len(untuned)


def test_where_nearly_all_is_linked_the_rest_starts_threads():
    assert set(turnloom.link(group(200, back=1, linked=0.9))["link_kind"]) == {"given", None}


def test_a_tuned_linker_that_fails_on_held_back_links_is_not_trusted():
    messages = group(2000, back=1, linked=0.75)
    parents = [own and own - 2 * (at > 1550) for at, own in enumerate(messages["parent"])]  # the habit changes
    rows = turnloom.cut(messages.remove_columns("parent").add_column("parent", parents))
    assert Provenance.of(rows).counts()["counts:chats whose tuned linker was too imprecise"] == 1
    assert set(rows["link_kind"]) == {"given"}


@pytest.mark.parametrize("seed", range(3))
def test_odd_chats_are_accounted_for_and_no_row_has_a_turn_of_another_split(seed):
    rng, size = random.Random(seed), 600
    texts = ["", "?", "ok", "p1: yes", "@p2 no", "你好吗", "x" * 700, "w1 w2 w3"]
    messages = datasets.Dataset.from_dict(
        {
            "chat": sorted(rng.choices(range(6), [1, 2, 8, 30, 100, 100], k=size)),
            "id": list(range(size)),
            "parent": [at - rng.randint(1, 9) if seed and rng.random() < 0.2 else None for at in range(size)],
            "speaker": rng.choices(["p1", "p2", "p3", None], [9, 9, 3 * seed, seed], k=size),
            "text": rng.choices(texts, k=size),
            "topic": rng.choices([None, "t"], [9, 1], k=size),
            "addressee": rng.choices([None, "p1"], [30, seed], k=size),
            "time": [60.0 * at if rng.random() < 0.9 else None for at in range(size)],
        }
    )
    for options in ({}, {"linked_only": False}, {"log_order": True}):
        splits = turnloom.cut(messages, split_fractions=[0.5, 0.5], **options)
        assert_accounted_for(sum((Provenance.of(rows).counts() for rows in splits.values()), Counter()))
        one, other = ({(row["id"][0], at) for row in rows for at in positions(row)} for rows in splits.values())
        assert not one & other
        for row in (row for rows in splits.values() for row in rows):
            assert (row["reply_to"][-1] >= 0) == bool(row["link_kind"])
            assert row["link_kind"] or options.get("linked_only") is False


def test_the_weights_are_small_and_need_no_torch():
    assert len((resources.files("turnloom.processing.messages.linker") / "weights.npz").read_bytes()) < 1 << 20
    program = "import sys, turnloom.processing.messages.pipeline; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_training_script_fits_weights_that_the_kernel_runs():
    from turnloom import train_linker

    messages = turnloom.load_messages("irc-disentanglement", data_dir=SAMPLE, split="train").with_format("arrow")[:]
    views = [train_linker.view_of(train_linker.cleaned(messages))]
    examples = train_linker.examples_of(views, weights := train_linker.train(messages, (1, 150)))
    decoder = train_linker.Decoder(views[0].log, weights, np.full(len(TRUTH), -1))
    logits = decoder.score(len(TRUTH), views[0].is_labelled)[1].logits
    assert (logits.argmax(axis=1) == examples.labels.numpy()).mean() > 0.85


def test_real_logs_with_their_links_hidden(shared, tmp_path):
    """The figures of docs/benchmarks.md, less a margin."""
    logs = shared / "data/irc_disentanglement/dev"
    messages = turnloom.load_messages("irc-disentanglement", data_files=logs, split="train")
    spoken = messages.filter(lambda kinds: [kind == "text" for kind in kinds], batched=True, input_columns="kind")
    names = ["chat", "id", "speaker", "text", "time"]
    with (tmp_path / "logs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([names, *zip(*(spoken[name][:] for name in names), strict=True)])
    table = turnloom.load_messages("messages", data_files=tmp_path / "logs.csv", split="train")
    assert turnloom.metrics.links(turnloom.link(table), spoken)["accuracy"] > 0.73
    rows, truth = turnloom.cut(table), spoken.to_list()
    chats = list(dict.fromkeys(spoken["chat"][:]))
    by_chat = [[own for own in truth if own["chat"] == chat] for chat in chats]
    verdicts = []
    for row in rows.select_columns(["id", "reply_to"]).to_list():
        turns = [by_chat[int(row["id"].partition(":")[0])][at] for at in positions(row)]
        if turns[-1]["parent"] or turns[-1]["starts_thread"]:
            verdicts.append(turns[-1]["parent"] == turns[row["reply_to"][-1]]["id"])
    assert np.mean(verdicts) >= 0.85
    assert sum(verdicts) >= 0.4 * sum(bool(own["parent"]) for own in truth)


def test_the_page_draws_given_and_predicted_links_with_no_name(cli, toy, tmp_path):
    lines = [line[9:].partition("> ") for line in LOG.splitlines()]
    said = [
        {
            "id": at,
            "speaker": who,
            "text": text.replace("bowls", "<b>, a@example.org"),
            "reply_to": 30 if at == 32 else "",
        }
        for at, (who, _, text) in enumerate(lines)
    ]
    path, page = write(tmp_path / "chat.csv", as_csv(said)), tmp_path / "page.html"
    assert cli("show", "addressee", "--data", path, "--tokenizer", toy, "--html", page).status == 0
    picture = page.read_text().partition("Are the links right?")[2].partition("What the model will see")[0]
    for words in ("to 30, given", "to 0, predicted 0.", "not used", "&lt;b&gt;, [email]"):
        assert words in picture
    assert "fennow" not in picture
    assert "(to 30, given)" in str(turnloom.show(turnloom.load_messages("messages", data_files=path, split="train")))
