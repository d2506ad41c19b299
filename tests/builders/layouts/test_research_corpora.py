"""Research corpora, as published and as the Hub has them. All files are model-written."""

import json

import datasets
import pytest

import turnloom
from support import CHAT_TOKENIZER

from ..corpora import json_lines, write

SAID = ["Do you bake?", "Rye needs a sour dough.", "And wheat?", "Yeast is enough for wheat."]
GOLD = ["Rye bread is made with sour dough.", "Yeast raises wheat dough."]
OTHERS = [f"Fact number {number}." for number in range(30)]
PERSONAS = [["I sell flour."], ["I own an oven."]]


def wizard():
    dialog = [{"speaker": ["0_Apprentice", "1_Wizard"][at % 2], "text": text} for at, text in enumerate(SAID)]
    for at, gold in enumerate(GOLD):
        dialog[2 * at]["retrieved_passages"] = [{"Bread": [*OTHERS, gold]}]
        dialog[2 * at + 1]["checked_sentence"] = {"partner_Bread_30": gold}
    return {"chosen_topic": "Bread", "persona": PERSONAS[1][0], "chosen_topic_passage": OTHERS[:2], "dialog": dialog}


def topical():
    sources = [["Personal Knowledge"], ["FS3"]] * 2
    content = [
        {"message": text, "agent": f"agent_{at % 2 + 1}", "knowledge_source": sources[at]}
        for at, text in enumerate(SAID)
    ]
    sections = {
        f"FS{at + 1}": {"entity": "Bread", "shortened_wiki_lead_section": own[0], "fun_facts": own[1:]}
        for at, own in enumerate([OTHERS[:15], OTHERS[15:], GOLD])
    }
    reading = {"config": "C", "agent_1": sections, "agent_2": sections, "article": {"url": "", "AS1": "Mills close."}}
    return {
        "conversations/valid_rare.json": json.dumps({"t_1": {"config": "C", "content": content}}),
        "reading_sets/post-build/valid_rare.json": json.dumps({"t_1": reading}),
    }


def sessions():
    dialog = [{"id": ["4471", "Speaker 2", "Speaker 1", "Speaker 2"][at], "text": text} for at, text in enumerate(SAID)]
    earlier = {"dialog": [{"text": "We met at the mill."}, {"text": "So we did."}]}
    return {"personas": PERSONAS, "dialog": dialog, "previous_dialogs": [earlier]}


def multiwoz():
    talk = {"goal": {}, "log": [{"text": text, "metadata": {}} for text in SAID]}
    return {"data.json": json.dumps({"A1.json": talk, "B2.json": talk}), "testListFile.txt": "B2.json\n"}


TURNS_BY_COLUMN = {"speaker": [0, 1, 0, 1], "utterance": SAID}
EMPATHETIC = "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n" + "".join(
    f'c,{at + 1},proud,I said "no_comma_ thanks,{at % 2},{text},5|5,\n' for at, text in enumerate(SAID)
)
FILES = {
    "wizard": ("wizard-of-wikipedia", {"valid_topic_split.json": json.dumps([wizard()])}),
    "wizard on the Hub": (
        "wizard-of-wikipedia",
        {
            "train.jsonl": json_lines(
                {
                    "post": SAID[::2],
                    "response": SAID[1::2],
                    "knowledge": [[f"Bread __knowledge__ {text}" for text in [*OTHERS, gold]] for gold in GOLD],
                    "labels": [30, 30],
                    "topics": ["Bread", "Bread"],
                }
            )
        },
    ),
    "topical": ("topical-chat", topical()),
    "sessions": ("msc", {"session_2/train.txt": json_lines(sessions())}),
    "sessions on the Hub": (
        "msc",
        {
            "train.jsonl": json_lines(
                {"persona1": PERSONAS[0], "persona2": PERSONAS[1], "dialogue": SAID}
                | {"speaker": ["Speaker 1", "Speaker 2"] * 2}
            )
        },
    ),
    "multiwoz 2.1": ("multiwoz", multiwoz()),
    "multiwoz on the Hub": ("multiwoz", {"a.jsonl": json_lines({"dialogue_id": "A1.json", "turns": TURNS_BY_COLUMN})}),
    "dailydialog with labels": (
        "dailydialog",
        {"dialogues_train.txt": " __eou__ ".join([*SAID, "\n"]), "dialogues_act_train.txt": "2 1 2 1 \n"},
    ),
    "dailydialog on the Hub": (
        "dailydialog",
        {"a.jsonl": json_lines({"dialog": SAID, "act": [2, 1, 2, 1], "emotion": [0] * 4})},
    ),
    "empathetic": ("empathetic-dialogues", {"train.csv": EMPATHETIC}),
}
WITH_KNOWLEDGE = ["wizard", "wizard on the Hub", "topical"]


def loaded(case, folder):
    corpus, files = FILES[case]
    return turnloom.load_dataset(corpus, data_dir=write(folder / "data", files))


@pytest.mark.parametrize("case", FILES)
def test_every_reply_of_those_who_answer_is_a_target(build, case):
    corpus, files = FILES[case]
    built = build(files)
    expected = SAID[1:] if corpus in ("topical-chat", "msc", "dailydialog") else SAID[1::2]
    assert sorted(built.targets) == sorted(expected * (1 + (case == "multiwoz 2.1")))
    assert built.manifest["corpus"]["name"] == corpus


@pytest.mark.parametrize(
    ("case", "splits"),
    [("wizard", ["validation_unseen"]), ("topical", ["validation_rare"]), ("multiwoz 2.1", ["train", "test"])],
)
def test_the_publishers_splits(case, splits, tmp_path):
    assert list(loaded(case, tmp_path)) == splits


@pytest.mark.parametrize("case", ["dailydialog with labels", "dailydialog on the Hub"])
def test_each_turn_has_its_act(case, tmp_path):
    assert list(loaded(case, tmp_path)["train"]["acts"]) == [[2, 1], [2, 1, 2], [2, 1, 2, 1]]


def test_a_quotation_mark_in_empathetic_dialogues_is_text(tmp_path):
    assert list(loaded("empathetic", tmp_path)["train"]["situation"]) == ['I said "no, thanks'] * 2


@pytest.mark.parametrize("case", WITH_KNOWLEDGE)
def test_chat_shows_the_right_passage(build, case):
    built = build(FILES[case][1])
    for reply, gold in zip(SAID[1::2], GOLD, strict=True):
        assert built.prompts[built.targets.index(reply)][0][1].endswith(f"Knowledge:\n{gold}")


def test_chat_shows_the_responders_persona_and_earlier_sessions(build):
    built = build(FILES["sessions"][1])
    for at, reply in enumerate(SAID[1:], 1):
        (_, system), *turns = built.prompts[built.targets.index(reply)]
        assert (PERSONAS[at % 2][0] in system, PERSONAS[1 - at % 2][0] in system) == (True, False)
        assert "So we did." in str(turns)


@pytest.mark.parametrize("recipe", [turnloom.FocusGpt2, turnloom.FocusBart])
@pytest.mark.parametrize("case", WITH_KNOWLEDGE)
def test_the_right_passage_survives_the_limit_on_candidates(case, recipe, tmp_path):
    [rows], recipe = loaded(case, tmp_path).values(), recipe()
    chosen = [
        recipe.tokens.decode(row["knowledge_candidates"][row["knowledge_grounding"]])
        for row in turnloom.prepare(rows, recipe)
        if row["knowledge_grounding"] >= 0
    ]
    assert all(gold in text for gold, text in zip(GOLD, chosen, strict=True))


@pytest.mark.parametrize("recipe", ["focus-gpt2", "focus-bart", "chat"])
@pytest.mark.parametrize(("case", "rounds"), [("wizard", 2), ("topical", 3), ("sessions", 3)])
def test_grounded_corpora_build_with_no_flags(case, rounds, recipe, cli, tmp_path):
    flags = ["--tokenizer", CHAT_TOKENIZER] * (recipe == "chat")
    done = cli("build", recipe, "--data", write(tmp_path / "in", FILES[case][1]), "-o", tmp_path / "out", *flags)
    assert done.status == 0, done.err
    assert list(datasets.load_dataset(str(tmp_path / "out")).num_rows.values()) == [rounds]
