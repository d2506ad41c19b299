"""A chat as one person saw it: long stretches for a chat model, and a row for each response for the other recipes."""

import itertools
import random

import pytest

import turnloom
from chat_templates import TOOLS, said, source_of, tokenizer_for
from turnloom import Chat

from .fixtures import as_csv, discord_message, slack_message, write

KIM, END = "Kim Park", "<|im_end|>"
HOUR = 60


@pytest.fixture(scope="module")
def model():
    return tokenizer_for(source_of("qwen2_5"))


@pytest.fixture
def exported(tmp_path):
    """From minutes, speakers and texts."""

    def run(*messages):
        lines = (
            f"{13 + at // 1440}/03/2024, {at // 60 % 24:02}:{at % 60:02} - {who}: {text}" for at, who, text in messages
        )
        path = write(tmp_path / "chat.txt", "\n".join(lines))
        return turnloom.load_dataset("whatsapp", data_files=path, split="train", assistant=KIM)

    return run


def samples(tokenizer, talks, **settings):
    """Each run of labelled tokens, with the ids before it."""
    for row in turnloom.prepare(talks, Chat(tokenizer=tokenizer, **settings)):
        start = 0
        for is_labelled, run in itertools.groupby(row["labels"], lambda label: label >= 0):
            ids = list(run)
            if is_labelled:
                yield row["input_ids"][:start], tokenizer.decode(ids)
            start += len(ids)


def replies(tokenizer, talks, **settings):
    return [
        (tokenizer.decode(before), label.removesuffix(END)) for before, label in samples(tokenizer, talks, **settings)
    ]


def random_chat(seed, people, size):
    """Each message has its number, and some answer an earlier one."""
    rng, time, messages = random.Random(seed), 0, []
    for at in range(size):
        time += rng.choice([1] * 30 + [HOUR, 30 * HOUR])
        parent = str(rng.randrange(max(at - 30, 0), at)) if at and rng.random() < 0.2 else None
        text = f"m{at}." + " tea" * rng.randint(0, 8)
        messages.append(
            {
                "id": str(at),
                "speaker": rng.choice([KIM, *people]),
                "text": text,
                "reply_to": parent,
                "time": 1_700_000_000 + 60 * time,
            }
        )
    return messages


@pytest.mark.parametrize(("seed", "people"), [(0, ["Ann"]), (1, ["Ann", "Bob", "Cy"]), (2, ["Ann", "Bob"])])
@pytest.mark.parametrize("max_length", [700, 4000])
def test_each_response_is_trained_on_once_with_no_less_than_its_own_row_has(model, tmp_path, seed, people, max_length):
    path = write(tmp_path / "a.csv", as_csv(random_chat(seed, people, 500)))
    talks = turnloom.load_dataset("messages", data_files=path, split="train", assistant=KIM)
    own_rows, found = turnloom.by_response(talks), replies(model, talks, max_length=max_length)
    assert 3 * len(talks) < len(own_rows)
    wanted = [row for row in own_rows if len(set(row["speakers"])) > 1]
    by_reply = {label: before for before, label in found}
    assert len(by_reply) == len(found)
    for row in wanted:
        *context, reply = row["utterances"]
        [before] = [before + label.partition(reply)[0] for label, before in by_reply.items() if reply in label]
        assert all(turn in before for turn in context)
        if (parent := row["reply_to"][-1]) >= 0:  # it is the last turn shown, or is quoted there
            assert before.removesuffix(f"{END}\n<|im_start|>assistant\n").rstrip().endswith(context[parent])


@pytest.mark.parametrize("people", [["Ann"], ["Ann", "Bob", "Cy"]])
def test_the_prompt_is_the_start_of_the_training_row(model, tmp_path, people):
    path = write(tmp_path / "a.csv", as_csv(random_chat(3, people, 60)))
    messages, recipe = (
        turnloom.load_messages("messages", data_files=path, split="train"),
        Chat(tokenizer=model, max_length=9999),
    )
    found, turns = list(samples(model, turnloom.cut(messages, assistant=KIM), max_length=9999)), messages.to_list()
    assert len(found) > 8
    for before, label in found:
        at = int(label[1:].partition(".")[0])
        parent = turns[at]["parent"]
        if (
            turns[at]["time"] - turns[at - 1]["time"] <= turns[1]["time"] - turns[0]["time"]
        ):  # a prompt is for a reply at once
            assert recipe.prompt(turns[:at], KIM, reply_to=parent and int(parent)) == before


def test_a_prompt_is_cleaned_as_the_chat_was(model, exported):
    turns = [("Ann Lee", "Kim Park, who drives?"), ("Bob Ray", "not Ann Lee, mail bob@example.org")]
    [(before, _)] = samples(model, exported(*((1, *turn) for turn in turns), (2, KIM, "me")))
    assert Chat(tokenizer=model).prompt(turns, KIM) == before
    assert "Speaker 1: who drives?\nSpeaker 2: not @user, mail [email]" in model.decode(before)
    assert "not Ann Lee" in model.decode(Chat(tokenizer=model).prompt(turns, KIM, keep_names=True))


def test_a_prompt_for_messages_with_roles_is_the_templates(model):
    messages = [said("user", "High water?")]
    wanted = model.apply_chat_template([said("system", "Be brief."), *messages], TOOLS, add_generation_prompt=True)
    assert Chat(tokenizer=model, system_prompt="Be brief.").prompt(messages, tools=TOOLS) == wanted["input_ids"]


@pytest.mark.parametrize(
    ("turns", "problem"),
    [
        ([(KIM, "hello")], "nothing to answer"),
        ([], "nothing to answer"),
        (["hello there"], "a speaker and a text"),
        ([said("assistant", "a")], "a user's message"),
    ],
)
def test_what_gives_no_prompt_is_said(model, turns, problem):
    with pytest.raises(turnloom.InputError, match=problem):
        Chat(tokenizer=model).prompt(turns, KIM)


def test_a_third_of_a_chat_of_two_carries_the_loss(model, exported):
    talks = exported(
        *((at, ["Ann Lee", KIM][at % 2], f"line {at} has as many letters as a line has words") for at in range(900))
    )
    labels = [label for row in turnloom.prepare(talks, Chat(tokenizer=model))["labels"] for label in row]
    assert labels.count(model.convert_tokens_to_ids(END)) == 450
    assert labels.count(-100) < 0.7 * len(labels)


def test_a_mention_shortens_no_context_and_leaves_the_reply(model, exported):
    talks = exported(
        (1, "Ann Lee", "it is at eight"),
        (2, "Bob Ray", "I have a car"),
        (3, "Ann Lee", "the plan?"),
        (4, KIM, "@Ann Lee we drive"),
    )
    assert list(turnloom.by_response(talks)["utterances"]) == [
        ["it is at eight", "I have a car", "the plan?", "we drive"]
    ]
    assert [label for _, label in replies(model, talks)] == ["we drive"]


@pytest.mark.parametrize(
    ("last", "hours", "text", "is_answer"),
    [
        ("good night", 9, "a drill?", False),
        ("good night", 170, "@Ann Lee a drill?", False),
        ("a drill?", 20, "yes", True),
        ("I am home", 2, "good", True),
        ("a drill?", 170, "hello", False),
    ],
)
def test_what_opens_a_conversation_is_no_answer(model, exported, last, hours, text, is_answer):
    talks = exported((0, "Ann Lee", "tea?"), (1, KIM, "please"), (2, "Ann Lee", last), (2 + hours * HOUR, KIM, text))
    assert [label for _, label in replies(model, talks)] == ["please", *[text] * is_answer]


@pytest.mark.parametrize(("sender", "wanted"), [("Ann Lee", ["I am", "a fine dog"]), (KIM, ["I am\na fine dog"])])
def test_someone_elses_picture_parts_two_replies(model, exported, sender, wanted):
    talks = exported(
        (1, "Ann Lee", "who drives?"), (2, KIM, "I am"), (20, sender, "<Media omitted>"), (21, KIM, "a fine dog")
    )
    found = replies(model, talks)
    assert [label for _, label in found] == wanted
    assert "Speaker" not in found[-1][0]


def test_placeholders_carry_no_loss_and_a_reply_to_nothing_is_no_target(model, tmp_path):
    texts = [
        ("Ann", "", ""),
        (KIM, "nice one", 0),
        ("Ann", "where?", ""),
        (KIM, "https://example.org/a", ""),
        ("Ann", "who?", ""),
        (KIM, "ask Ann at ann@example.org today", ""),
    ]
    rows = [
        {"id": at, "speaker": who, "text": text, "reply_to": parent} for at, (who, text, parent) in enumerate(texts)
    ]
    talks = turnloom.load_dataset(
        "messages", data_files=write(tmp_path / "a.csv", as_csv(rows)), split="train", assistant=KIM, redact="url"
    )
    assert [label for _, label in replies(model, talks)] == ["ask ", " at ", " today"]
    skipped = turnloom.build(talks, Chat(tokenizer=model), tmp_path / "out")["splits"]["train"]["skipped"]
    assert skipped == {"no reply": 1, "reply to a message with no text": 1}


def test_a_bot_gives_no_response_unless_it_is_the_assistant_or_relays_people(tmp_path):
    said = [
        slack_message(1, "U1", "deploy?"),
        slack_message(2, "U2", "done", 1, bot_id="B1"),
        slack_message(3, "U3", "thanks", 1),
    ]
    path = write(tmp_path / "export/general/2024-01-01.json", said).parents[1]

    def responses(corpus, path, **options):
        talks = turnloom.load_dataset(corpus, data_files=path, split="train", **options)
        return [turns[-1] for turns in turnloom.by_response(talks)["utterances"]]

    assert responses("slack", path) == ["thanks"]
    assert responses("slack", path, assistant="U2") == ["done"]
    assert responses("slack", path, drop_bots=False) == ["done", "thanks"]
    bridged = [
        discord_message(at, name, name * 2, author={"id": "9", "name": name, "isBot": True})
        for at, name in enumerate("ab")
    ]
    assert responses("discord", write(tmp_path / "d.json", {"messages": bridged})) == ["bb"]


@pytest.mark.parametrize("recipe", ["Addressee", "CrossEncoder", "MpcBert"])
def test_other_recipes_get_a_row_for_each_response(toy, tmp_path, recipe):
    path = write(tmp_path / "a.csv", as_csv(random_chat(1, ["Ann", "Bob"], 120)))
    talks, recipe = (
        turnloom.load_dataset("messages", data_files=path, split="train", assistant=KIM),
        getattr(turnloom, recipe)(tokenizer=toy, shuffle=False, keep_columns=["id"]),
    )
    ours, parted = (turnloom.prepare(data, recipe) for data in (talks, turnloom.by_response(talks)))
    assert list(ours["id"]) == list(parted["id"])
    assert len(set(ours["id"])) > 2 * len(talks)
    mapped = talks.map(recipe.bind(talks), batched=True, with_indices=True, remove_columns=talks.column_names)
    assert mapped.to_list() == ours.to_list()[: len(mapped)]
    assert set(talks.map(recipe, batched=True, remove_columns=talks.column_names)["id"]) == set(ours["id"])


def test_a_responses_row_is_numbered_by_itself(tmp_path):
    turns = [("Ann", ""), ("Bob", ""), (KIM, 0), ("Cy", ""), (KIM, 3)]
    rows = [
        {"id": at, "speaker": who, "text": f"m{at}", "reply_to": parent, "time": 60 * at}
        for at, (who, parent) in enumerate(turns)
    ]
    talks = turnloom.load_dataset(
        "messages", data_files=write(tmp_path / "a.csv", as_csv(rows)), split="train", assistant=KIM, max_turns=3
    )
    assert list(talks["is_response"]) == [[False, False, True, False, True]]
    first, last = turnloom.by_response(talks)
    assert (first["id"], first["source"][-6:], first["time"].minute) == ("0:0-1-2", "line 4", 2)
    wanted = {
        "id": "0:2-3-4",
        "speakers": [1, 2, 1],
        "reply_to": [-1, -1, 1],
        "addressees": [-1, -1, 2],
        "is_response": [False, False, True],
    }
    assert last.items() >= wanted.items()


def test_each_of_two_assistants_has_stretches_of_their_own(model, tmp_path):
    rows = [{"speaker": ["Ann", KIM][at % 2], "text": f"m{at}"} for at in range(6)]
    path = write(tmp_path / "a.csv", as_csv(rows))
    talks = turnloom.load_dataset("messages", data_files=path, split="train", assistant=[KIM, "Ann"])
    assert (len(talks), [label for _, label in replies(model, talks)]) == (2, ["m2", "m4", "m1", "m3", "m5"])


@pytest.mark.parametrize("space", ["\xa0", "\u202f"])
def test_a_name_with_a_no_break_space_is_no_target(model, exported, space):
    talks = exported((1, "Ann Lee", "who drives?"), (2, KIM, f"ask Ann{space}Lee first"))
    assert [label for _, label in replies(model, talks)] == ["ask ", " first"]
