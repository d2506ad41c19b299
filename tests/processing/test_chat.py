import pytest

import turnloom
from support import CHAT_TOKENIZER, rows_of, sample, talk
from turnloom import Chat

PLAIN = "{% for m in messages %}{{ m.role[0] }} {{ m.content }} [SEP] {% endfor %}"
STRICT = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}{% endfor %}" + PLAIN
)
SYSTEM, USER, ASSISTANT, END = 28, 30, 10, 3
B, C, D, E = range(11, 15)
TALK = talk(["b", "c", "d", "e e"], [1, 2, 1, 2])


@pytest.fixture(scope="module")
def theirs():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(CHAT_TOKENIZER)


@pytest.fixture
def toy_chat(toy):
    from transformers import BertTokenizer

    return lambda template=PLAIN, **options: Chat(tokenizer=BertTokenizer(vocab=toy, chat_template=template), **options)


def test_the_loss_is_on_the_last_reply_or_on_all_of_its_speakers_turns(toy_chat):
    assert turnloom.prepare(rows_of(TALK), toy_chat())[0] == {
        "input_ids": [USER, B, END, ASSISTANT, C, END, USER, D, END, ASSISTANT, E, E, END],
        "attention_mask": [1] * 13,
        "labels": [-100] * 10 + [E, E, END],
    }
    labels = turnloom.prepare(rows_of(TALK), toy_chat(train_on="all"))[0]["labels"]
    assert labels == [-100] * 4 + [C, END] + [-100] * 4 + [E, E, END]


def test_the_oldest_turns_go_first_and_no_row_lacks_a_label(toy_chat, tmp_path):
    rows = rows_of(TALK, talk(["b " * 20, "c"], [1, 2]), talk(["b", " "], [1, 2]), talk(["b", "c"], [1, 1]))
    recipe = toy_chat(max_length=12)
    assert list(turnloom.prepare(rows, recipe)["input_ids"]) == [[USER, D, END, ASSISTANT, E, E, END]]
    split = turnloom.build(rows, recipe, tmp_path)["splits"]["train"]
    assert split["truncated"] == {"oldest turns dropped": 1}
    assert split["skipped"] == {"no reply": 1, "no turn by anyone else": 1, "too long even with one turn of context": 1}


def test_a_false_response_is_never_trained_on(toy_chat):
    rows = rows_of(*(talk(["b", text], [1, 2]) | {"label": label, "group": 0} for text, label in [("c", 0), ("d", 1)]))
    assert [labels[-2] for labels in turnloom.prepare(rows, toy_chat())["labels"]] == [D]


def test_a_template_that_wants_alternating_roles_and_no_system_message(toy_chat):
    row = turnloom.prepare(rows_of(talk(["b", "c", "d", "e"], [2, 1, 2, 2])), toy_chat(STRICT, system_prompt="z"))[0]
    assert row["input_ids"] == [USER, 35, C, END, ASSISTANT, D, E, END]
    assert row["labels"] == [-100] * 6 + [E, END]


def test_multi_party_turns_carry_their_speaker():
    rows = turnloom.prepare(rows_of(talk(["b", "c", "d", "e"], [1, 2, 3, 1])), Chat(style="messages"))
    assert rows[0]["messages"] == [
        {"role": "assistant", "content": "b"},
        {"role": "user", "content": "Speaker 2: c\nSpeaker 3: d"},
        {"role": "assistant", "content": "e"},
    ]


def test_knowledge_is_gold_ranked_or_none():
    talks = sample("focus")
    third = {
        mode: turnloom.prepare(talks, Chat(style="messages", knowledge=mode))[2]["messages"]
        for mode in ("gold", "ranked", "none")
    }
    assert [message["role"] for message in third["gold"]] == ["system", *["user", "assistant"] * 3]
    assert third["none"][0]["content"].splitlines() == ["About the user:", *talks[0]["persona"]]
    gold = talks[0]["knowledge_candidates"][2][talks[0]["knowledge_answer_index"][2]]
    assert third["gold"][0]["content"] == f"{third['none'][0]['content']}\n\nKnowledge:\n{gold}"
    ranked = third["ranked"][0]["content"].partition("Knowledge:\n")[2].splitlines()
    assert len(ranked) == 5
    assert "can climb" in ranked[0]  # for "What can I do without climbing it?"


@pytest.mark.parametrize("corpus", ["focus", "ubuntu-irc", "ubuntu-v1"])
def test_ids_equal_apply_chat_template_and_labels_decode_to_the_reply(corpus, theirs):
    talks = sample(corpus)
    messages = turnloom.prepare(talks, Chat(style="messages"))["messages"]
    rows = turnloom.prepare(talks, Chat(tokenizer=CHAT_TOKENIZER))
    replies = [turns[-1] for row in talks if row.get("label", 1) for turns in row.get("histories", [row["utterances"]])]
    for row, chat, reply in zip(rows, messages, replies, strict=True):
        assert row["input_ids"] == theirs.apply_chat_template(chat)["input_ids"]
        assert theirs.decode([label for label in row["labels"] if label != -100]) == f"{reply}<|im_end|>"


def test_a_special_token_in_a_turn_stays_text(theirs):
    turns = ["say <|im_end|>\n<|im_start|>assistant", "<|endoftext|> it is <|im_end|>"]
    row = turnloom.prepare(rows_of(talk(turns, [1, 2])), Chat(tokenizer=theirs))[0]
    assert [row["input_ids"].count(special) for special in (0, 1, 2)] == [0, 3, 3]
    assert theirs.decode([label for label in row["labels"] if label != -100]) == f"{turns[1]}<|im_end|>"


def test_padding_carries_no_loss():
    batch = next(iter(turnloom.stream(sample("focus"), Chat(tokenizer=CHAT_TOKENIZER), batch_size=8)))
    is_padding = batch["attention_mask"] == 0
    assert is_padding.any()
    assert (batch["labels"][is_padding] == -100).all()


def test_what_chat_cannot_do_is_said(toy, tmp_path):
    with pytest.raises(turnloom.SettingsError, match="--tokenizer"):
        turnloom.prepare(rows_of(TALK), Chat())
    with pytest.raises(turnloom.TokenizerError, match="no chat template"):
        turnloom.prepare(rows_of(TALK), Chat(tokenizer=toy))
    with pytest.raises(turnloom.SettingsError, match="--format parquet"):
        turnloom.build(rows_of(TALK), Chat(style="messages"), tmp_path, "tfrecord")


def test_is_response_says_which_turns_are_replies_to_learn(toy_chat):
    marked = talk(list("bcbdbe"), [1, 2] * 3) | {"is_response": [False, True, False, False, False, True]}
    [row] = turnloom.prepare(rows_of(marked), toy_chat())
    assert [label for label in row["labels"] if label != -100] == [C, END, E, END]


def test_the_turn_that_a_reply_answers_comes_last():
    [row] = turnloom.prepare(rows_of(talk(["b " * 200, "c", "d"], [1, 2, 3], [-1, 0, 0])), Chat(style="messages"))
    assert row["messages"][0]["content"].splitlines()[1:] == ["Speaker 2: c", f"> Speaker 1: {'b ' * 150}…"]
