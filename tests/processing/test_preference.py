import itertools
import random

import pytest
import torch
import transformers

import turnloom
from support import CHAT_TOKENIZER, rows_of, sample, write_json_lines
from trainers import arguments
from turnloom import Preference


def said(*texts, first="user"):
    roles = itertools.cycle(["user", "assistant"] if first == "user" else ["assistant", "user"])
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def answer(text):
    return said(text, first="assistant")


def loaded(corpus, records, folder):
    return turnloom.load_dataset(corpus, data_files=write_json_lines(folder / "in.jsonl", records), split="train")


def pairs_in(rows, recipe=None):
    return sorted(
        tuple(row[name][-1]["content"] for name in ("prompt", "chosen", "rejected"))
        for row in turnloom.prepare(rows, recipe or Preference())
    )


def comments(*replies):
    """Each is its parent's number, its text and its votes. They are written in this order, after a post."""
    post = {"id": "c0", "author": "op", "title": "Which tea?", "selftext": "", "created_utc": 1700000000, "score": 1}
    return [post] + [
        {"id": f"c{at}", "link_id": "t3_c0", "parent_id": f"t{1 if parent else 3}_c{parent}", "author": f"u{at}"}
        | {"body": text, "score": score, "created_utc": 1700000000 + at}
        for at, (parent, text, score) in enumerate(replies, 1)
    ]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": said("a", "b", "c"), "chosen": answer("good"), "rejected": answer("bad")},
        {"chosen": said("a", "b", "c", "good"), "rejected": said("a", "b", "c", "bad")},
        {
            name: f"\n\nHuman: a\n\nAssistant: b\n\nHuman: c\n\nAssistant: {own}"
            for name, own in [("chosen", "good"), ("rejected", "bad")]
        },
        {
            "conversations": [
                {"from": who, "value": text} for who, text in zip(["human", "gpt", "human"], "abc", strict=True)
            ],
            "chosen": {"from": "gpt", "value": "good"},
            "rejected": {"from": "gpt", "value": "bad"},
        },
        {
            "messages": said("a", "b", "c", "good"),
            "responses": [{"text": "good", "rank": 0}, {"text": "bad", "rank": 1}],
        },
        {"prompt": said("a", "b", "c"), "chosen": "good", "rejected": "bad", "responses": [{"text": "x", "rating": 5}]},
        {"prompt": said("a", "b", "c"), "answers": [{"answer": "bad", "rank": 2}, {"answer": "good", "rank": 1}]},
        {
            "messages": said("a", "b", "c"),
            "completions": [{"response": "good", "score": "8.5"}, {"response": "bad", "score": 8}],
        },
    ],
)
def test_each_layout_gives_the_same_pair(record, tmp_path):
    rows = loaded("conversations", [record], tmp_path)
    [row] = turnloom.prepare(rows, Preference())
    assert (row["prompt"], row["chosen"], row["rejected"]) == (said("a", "b", "c"), answer("good"), answer("bad"))
    [learned] = turnloom.prepare(rows, turnloom.Chat(style="prompt-completion"))
    assert learned["completion"] == answer("good")


def test_a_prefill_and_tools_stay_with_both_answers(tmp_path):
    tool = {"type": "function", "function": {"name": "brew", "parameters": {}}}
    call = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"type": "function", "function": {"name": "brew", "arguments": {}}}],
    }
    records = [
        {"prompt": said("a", "I "), "chosen": answer("do"), "rejected": answer("don't")},
        {"prompt": said("b"), "chosen": [call], "rejected": answer("no"), "tools": [tool]},
    ]
    first, second = turnloom.prepare(loaded("conversations", records, tmp_path), Preference())
    assert (first["prompt"], first["chosen"], first["rejected"]) == (said("a"), answer("I do"), answer("I don't"))
    assert (second["chosen"], second["tools"]) == ([call], [tool])


def test_no_pair_is_lost_without_a_count(tmp_path):
    records = [
        {"prompt": "a", "chosen": "good", "rejected": "bad"},
        {"prompt": "b", "chosen": "the same", "rejected": " the  same\n"},
        {"prompt": "c", "chosen": "good", "rejected": " "},
        {"chosen": said("a", "b", "d", "good"), "rejected": said("a", "b", "e", "bad")},
        {"prompt": "f", "completion": "alone"},
    ]
    split = turnloom.build(loaded("conversations", records, tmp_path), Preference(), tmp_path / "out")["splits"][
        "train"
    ]
    reasons = ["equal answers", "empty answer", "the two sides differ before the answer", "no score"]
    assert (split["written"], split["skipped"]) == (1, dict.fromkeys(reasons, 1))


def test_answers_in_separate_records_meet_by_label_or_score(tmp_path):
    for key, values in [("label", [True, False, False]), ("score", ["1,5", 1, 1])]:
        records = [{"prompt": q, "completion": a, key: own} for q, a, own in zip("aba", "xyz", values, strict=True)]
        assert pairs_in(loaded("conversations", records, tmp_path)) == [("a", "x", "z")]


def test_ranks_compare_only_within_their_record(tmp_path):
    records = [
        {"prompt": "q", "answers": [{"text": own, "rank": at} for at, own in enumerate(texts)]}
        for texts in ("abc", "de")
    ]
    assert ["".join(pair[1:]) for pair in pairs_in(loaded("conversations", records, tmp_path))] == [
        "ab",
        "ac",
        "bc",
        "de",
    ]


@pytest.mark.parametrize("speakers", [{"role": "prompter"}, {"user": "ann"}])
def test_ranked_messages_give_every_pair_whichever_came_first(speakers, tmp_path):
    replies = [{"role": "assistant"} if "role" in speakers else {"user": f"u{at}"} for at in range(3)]
    records = [{"id": "q", "parent_id": None, "text": "q", "rank": None, **speakers}]
    records += [{"id": own, "parent_id": "q", "text": own, "rank": at, **replies[at]} for at, own in enumerate("abc")]
    assert pairs_in(loaded("messages", records, tmp_path)) == [("q", "a", "b"), ("q", "a", "c"), ("q", "b", "c")]


def test_votes_count_only_if_clear_and_not_owed_to_an_earlier_start(tmp_path):
    replies = [
        (0, "first", 90),
        (0, "weak", 2),
        (0, "strong", 40),
        (0, "close", 41),
        (0, "weak", 9),
        (2, "x", -2),
        (2, "y", 5),
        (3, "z", 1),
    ]
    rows = loaded("reddit", comments(*replies), tmp_path)
    expected = [
        ("Speaker 1: Which tea?\nSpeaker 2: weak", "y", "x"),
        ("Which tea?", "close", "weak"),
        ("Which tea?", "strong", "weak"),
    ]
    assert pairs_in(rows) == pairs_in(rows.shuffle(0)) == expected
    assert (
        rows.map(Preference(), batched=True, remove_columns=rows.column_names).to_list()
        == turnloom.prepare(rows, Preference()).to_list()
    )
    split = turnloom.build(rows, Preference(), tmp_path / "out")["splits"]["train"]
    assert split["skipped"] == {"no rival": 1, "no rival that is clearly better or worse": 2}
    left_out = {name.removeprefix("pairs left out: "): own for name, own in split["counts"].items() if "pairs" in name}
    assert left_out == {"equal answers": 1, "scores too close": 1, "the earlier reply has more votes": 6}


def test_pairs_and_counts_equal_a_search_over_all_siblings(tmp_path):
    draw = random.Random(0)
    replies = [
        (draw.randrange(min(at + 1, 25)), draw.choice(["same", f"t{at}"]), draw.randint(-5, 30)) for at in range(2600)
    ]
    rows, recipe = loaded("reddit", comments(*replies), tmp_path), Preference(max_rivals=5, keep_columns=["score"])
    families = [[own for own in replies if own[0] == parent] for parent in range(25)]
    expected = [
        (text, other, score)
        for family in families
        for at, (_, text, score) in enumerate(family)
        for _, other, low in family[max(at - 5, 0) : at]
        if text != other and score >= max(2 * low, low + 3)
    ]
    found = [
        (row["chosen"][0]["content"], row["rejected"][0]["content"], row["score"])
        for row in turnloom.prepare(rows, recipe)
    ]
    assert sorted(found) == sorted(expected)
    split = turnloom.build(rows, recipe, tmp_path / "out")["splits"]["train"]
    left_out = sum(own for name, own in split["counts"].items() if name.startswith("pairs left out"))
    assert split["written"] + left_out == sum(len(own) * (len(own) - 1) // 2 for own in families)


def test_rows_of_ones_own():
    monologue = {"speakers": [1, 1, 1, 2], "reply_to": [-1, 0, 1, 2], "messages": 4}
    rows = rows_of(monologue | {"utterances": ["a", "b", "c", "good"], "rejected": "bad"})
    assert pairs_in(rows) == [("Speaker 1: a\nSpeaker 1: b\nSpeaker 1: c", "good", "bad")]
    with pytest.raises(turnloom.InputError, match="Row 0: reply_to points at a later"):
        pairs_in(rows.map(lambda _: {"reply_to": [1, 0, 1, 2]}))


def test_a_chat_mixes_with_a_file_of_pairs(tmp_path):
    votes = loaded("reddit", comments((0, "no", 1), (0, "green", 9)), tmp_path)
    given = sample("conversations").remove_columns(["tools", "chat_template_kwargs"])
    assert len(pairs_in(turnloom.mix({"votes": votes, "given": given}))) == 7


def test_check_says_how_often_the_longer_answer_wins_and_raw_rows_get_a_hint():
    raw = rows_of(
        *({"prompt": f"q{at}", "chosen": "a" * size, "rejected": "bb"} for at, size in enumerate([1, 5, 5, 5]))
    )
    rules = turnloom.check(turnloom.from_dataset(raw), Preference())["baselines"]["train"]["preference"]
    assert rules["the longer answer"] == {"accuracy": 0.75}
    with pytest.raises(turnloom.InputError, match="from_dataset"):
        turnloom.prepare(raw, Preference())


@pytest.mark.parametrize("kind", ["DPO", "Reward"])
def test_trl_trains_on_the_rows(kind, tmp_path):
    import trl

    torch.manual_seed(0)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(CHAT_TOKENIZER)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_labels=1, pad_token_id=2, **sizes)
    make = transformers.LlamaForCausalLM if kind == "DPO" else transformers.LlamaForSequenceClassification
    for talks in (sample("conversations").take(2), loaded("reddit", comments((0, "no", 1), (0, "green", 9)), tmp_path)):
        rows, more = turnloom.prepare(talks, Preference()), {"ref_model": make(config)} if kind == "DPO" else {}
        settings = arguments(
            tmp_path,
            getattr(trl, f"{kind}Config"),
            max_steps=12,
            learning_rate=0.02,
            logging_steps=1,
            save_strategy="no",
        )
        trainer = getattr(trl, f"{kind}Trainer")(
            make(config), args=settings, train_dataset=rows, processing_class=tokenizer, **more
        )
        trainer.train()
        losses = [own["loss"] for own in trainer.state.log_history if "loss" in own]
        assert losses[-1] < 0.9 * losses[0]
        assert f"{rows[0]['chosen'][0]['content']}<|im_end|>" in tokenizer.decode(
            trainer.train_dataset[0]["chosen_ids"]
        )


def test_a_placeholder_is_no_answer_and_a_mention_no_part_of_one(tmp_path):
    talks = loaded("reddit", comments((0, "Any.", 1), (0, "@user Green.", 9), (0, "[url]", 50)), tmp_path)
    assert pairs_in(talks) == [("Which tea?", "Green.", "Any.")]


def test_votes_stay_votes_beside_a_count_named_messages(tmp_path):
    talks = loaded("reddit", comments((0, "Any.", 8), (0, "Green.", 9), (0, "Black.", 16)), tmp_path)
    assert pairs_in(talks.add_column("messages", [3] * 3)) == [("Which tea?", "Black.", "Any.")]


def test_check_blames_no_row_that_has_a_rival(tmp_path):
    talks = loaded("reddit", comments((0, "Any.", 1), (0, "Green.", 9), (1, "Alone.", 5)), tmp_path)
    [found] = [own for own in turnloom.check(talks, Preference())["findings"] if "rival" in own["kind"]]
    assert found["count"] == 1
    assert set(found["examples"]) <= {talks[2]["source"]}
