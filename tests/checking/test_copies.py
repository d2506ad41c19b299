"""Near-duplicates and shared prompts, in `check` and in `dedupe`."""

import random

import datasets
import pyarrow as pa
import pytest

import turnloom
from support import rows_of, talk, write_json_lines
from turnloom.processing.conversations.near_copies import NearCopies
from turnloom.processing.conversations.wording import Wording

ASKED = "My laptop will not wake up after I close the lid, and I have to hold the power button every single time."
ANSWER = "That sounds like a driver problem. Update the graphics driver first, and then turn off fast startup."
REWORDED = [ASKED.replace("will not", "won't").replace("close", "shut"), ANSWER.upper().replace("SOUNDS", "LOOKS")]
RULES = " ".join(f"rule{at}" for at in range(150))
KINDS = ("near-duplicates", "near-duplicates of train", "shared prompts")


def dialogue(*texts, **more):
    return talk(list(texts), [1 + at % 2 for at in range(len(texts))]) | more


def found_in(data):
    return {own["kind"]: own["examples"] for own in turnloom.check(data)["findings"] if own["kind"] in KINDS}


@pytest.mark.parametrize("streaming", [False, True])
def test_a_reworded_copy_is_found_and_removed(streaming):
    chinese = ["我的电脑合上盖子以后就再也无法唤醒了，每次都要按电源键", "这听起来像是驱动的问题，请先更新显卡驱动"]
    rows = [dialogue(ASKED, ANSWER), dialogue(*chinese), dialogue(*REWORDED), dialogue(ASKED, ANSWER)]
    rows = rows_of(*rows, dialogue(chinese[0].replace("电脑", "笔记本"), chinese[1]))
    rows = rows.to_iterable_dataset() if streaming else rows
    assert found_in(rows) == {"near-duplicates": ["row 2", "row 4"]}
    assert list(turnloom.dedupe(rows)) == list(rows)[:2]
    assert len(list(turnloom.dedupe(rows, exact=True))) == 4


@pytest.mark.parametrize(
    "rows",
    [
        [
            dialogue(f"{RULES} {own}", "lost card")
            for own in ("I cannot find my card", "someone took my card last night")
        ],
        [dialogue(f"{RULES} a fine film", own) for own in ("positive", "negative")],
        [dialogue(f"{ASKED} It took {own} tries.", ANSWER) for own in (12, 13)],
        [
            dialogue(RULES, own)
            for own in (ANSWER, "That sounds like a battery problem. Replace the battery first, and then wait.")
        ],
        [dialogue(ASKED, ANSWER, label=own) for own in (0, 1)],
        [dialogue(ASKED, ANSWER, score=1), dialogue(*REWORDED, score=2)],
        [dialogue(ASKED, ANSWER, persona=[own]) for own in "ab"],
        [dialogue(ASKED, ANSWER), dialogue(ASKED, ANSWER, "thanks")],
        [dialogue(*[ASKED, ANSWER, RULES, "ok", "ok"][at : at + 4]) for at in (0, 1)],
        [
            dialogue(f"My {own} is dead.", f"Charge the {own}.", f"Thanks! My {own} is dead no more.")
            for own in ("phone", "radio")
        ],
        [{"sentence1": ASKED, "sentence2": own} for own in (ANSWER, REWORDED[1])],
    ],
)
def test_rows_that_teach_something_else_stay(rows):
    assert (found_in(rows_of(*rows)), len(turnloom.dedupe(rows_of(*rows)))) == ({}, 2)


def test_another_system_message_or_other_reasoning_is_no_copy():
    records = [{"system": own, "prompt": ASKED, "completion": ANSWER} for own in ("Be brief.", "Be rude.")]
    assert len(turnloom.dedupe(turnloom.from_dataset(rows_of(*records)))) == 2
    thought = [
        [{"role": "user", "content": ASKED}, {"role": "assistant", "content": ANSWER, "reasoning_content": own}]
        for own in "ab"
    ]
    assert len(turnloom.dedupe(turnloom.from_dataset(rows_of(*({"messages": own} for own in thought))))) == 2


@pytest.mark.parametrize("streaming", [False, True])
def test_train_gives_up_what_it_shares_with_a_held_out_split(streaming, tmp_path):
    kept = [["Hello", "Hi there"], [RULES, "OK", "first question", "x"], ["Who wrote Emma?", "Austen"]]
    train = [[ASKED, ANSWER], ["who wrote  Hamlet", "Shakespeare", "When?", "1600"], [ANSWER, "a", "b", "c"], *kept]
    test = [REWORDED, ["Who wrote Hamlet?", "The Bard."], [ANSWER, "d", "e", "f"], ["Hello", "Hey"]]
    test += [[RULES, "OK", "another question", own] for own in "ab"]
    for name, rows in [("train", train), ("test", test)]:
        write_json_lines(tmp_path / f"{name}.jsonl", ({"dialog": own} for own in rows))
    data = datasets.DatasetDict(
        train=rows_of(*(dialogue(*own) for own in train)), test=rows_of(*(dialogue(*own) for own in test))
    )
    data = {name: rows.to_iterable_dataset() for name, rows in data.items()} if streaming else data
    assert found_in(data) == {"near-duplicates of train": ["row 0"], "shared prompts": ["row 1", "row 2"]}
    apart = turnloom.dedupe(data)
    assert [[row["utterances"] for row in apart[name]] for name in data] == [kept, test]
    assert found_in(apart) == {}

    options = {"data_dir": tmp_path, "streaming": streaming}
    assert "shared prompts" in found_in(turnloom.load_dataset("conversations", **options))
    assert found_in(turnloom.load_dataset("conversations", dedupe=True, **options)) == {}


def test_the_flag_parts_the_splits_of_a_chat(tmp_path):
    for name, texts in [("train", [ASKED, ANSWER, "Tea?", "Yes."]), ("test", REWORDED)]:
        records = (
            {"id": at, "user": f"u{at}", "text": own, "reply_to": at - 1 if at % 2 else None}
            for at, own in enumerate(texts)
        )
        write_json_lines(tmp_path / f"{name}.jsonl", records)
    talks = turnloom.load_dataset("messages", data_dir=tmp_path, dedupe=True)
    assert [row["utterances"] for row in talks["train"]] == [["Tea?", "Yes."]]
    assert turnloom.cut(turnloom.load_messages("messages", data_dir=tmp_path), dedupe=True).num_rows == talks.num_rows


def test_most_rewordings_are_found_whatever_the_batches():
    draw, words = random.Random(0), [f"w{at}" for at in range(300)]
    originals = [[draw.choices(words, k=20) for _ in range(3)] for _ in range(300)]
    copies = [[[own if draw.random() > 0.1 else "new" for own in turn] for turn in row] for row in originals]
    table = pa.table({"utterances": [list(map(" ".join, row)) for row in originals + copies]})
    found = []
    for size in (7, 600):
        index = NearCopies()
        found.append([flag for at in range(0, 600, size) for flag in index.add(Wording.of(table.slice(at, size)))])
    assert found[0] == found[1]
    assert (sum(found[0][:300]), sum(found[0][300:]) > 280) == (0, True)


@pytest.mark.parametrize("row", [{"utterances": ["Tea?", "Always."]}, {"sentence1": "Tea?", "sentence2": "Always."}])
def test_train_loses_a_held_out_row_however_short(row):
    other = {name: own[::-1] for name, own in row.items()}
    assert turnloom.dedupe({"train": rows_of(row, other), "test": rows_of(row)})["train"].to_list() == [other]


def test_rows_that_share_only_a_category_are_no_repeats():
    rows = [{"tokens": [at], "language": "en"} for at in range(2)]
    assert turnloom.dedupe({"train": rows_of(*rows), "test": rows_of(rows[0])})["train"].to_list() == rows[1:]


def test_what_dedupe_keeps_is_no_repeat_to_check():
    records = [{"prompt": "Tea?", "chosen": "Always.", "rejected": own} for own in ("No.", "Go away.")]
    talks = turnloom.dedupe(turnloom.from_dataset(rows_of(*records)))
    assert (len(talks), turnloom.check(talks)["findings"]) == (2, [])


def test_every_response_of_one_person_can_leak():
    def chat(*texts):
        messages = rows_of(*({"speaker": "ab"[at % 2], "text": text} for at, text in enumerate(texts)))
        return turnloom.cut(messages, assistant="b")

    leaked, other = "This is a reply of more than six words.", "And this is another one of that length."
    data = {"train": chat("Tea?", leaked), "test": chat("Milk?", leaked, "Sugar?", other)}
    assert turnloom.check(data)["leakage"] == {"test": 0.5}


def test_check_and_dedupe_agree_that_other_votes_make_no_other_row():
    rows = datasets.Dataset.from_dict({"utterances": [["tea?", "yes"]] * 2, "score": [1.0, 5.0]})
    [repeats] = [own for own in turnloom.check(rows)["findings"] if own["kind"] == "repeated rows"]
    assert repeats["count"] == len(turnloom.dedupe(rows)) == 1
