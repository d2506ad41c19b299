"""Conversations that go on in further rows."""

import itertools

import pytest

import turnloom
from chat_templates import PLAIN, TOOLS, call, result, said, source_of, tokenizer_for
from support import rows_of
from turnloom import Chat
from turnloom.processing.chat.rendering import Renderer

RULES, TASK = said("system", "Rules."), said("user", "List every tide.")


@pytest.fixture(scope="module")
def qwen():
    return tokenizer_for(source_of("qwen3"))


def trace(steps, answer="low water at six"):
    pairs = ([said("assistant", "", tool_calls=[call(f"P{at}.")]), result(f"{answer} {at}.")] for at in range(steps))
    return [RULES, TASK, *itertools.chain(*pairs), said("assistant", "Done.")]


def texts(tokenizer, messages, tools=None, **settings):
    """Each row's whole text, and the part that carries the loss."""
    rows = turnloom.prepare(rows_of({"messages": messages, "tools": tools}), Chat(tokenizer=tokenizer, **settings))
    assert max(map(len, rows["input_ids"])) <= settings.get("max_length", 2048)
    return [
        (tokenizer.decode(row["input_ids"]), tokenizer.decode([id for id in row["labels"] if id >= 0])) for row in rows
    ]


def test_each_row_of_a_trace_has_the_task_and_as_many_recent_steps_as_fit(qwen):
    rows, step = texts(qwen, trace(30), TOOLS, max_length=1200), len("".join(map(str, trace(1)[2:4]))) // 2
    assert len(rows) > 3
    for text, _ in rows:
        assert all(words in text for words in ("Rules.", "List every tide.", "Gives the tide."))
        assert len(qwen.tokenize(text)) > 1200 - step
    for at in range(30):
        [text] = [text for text, label in rows if f'"P{at}."' in label]
        assert not at or f"low water at six {at - 1}." in text


def test_the_first_request_stays_where_results_come_as_a_users_turns(qwen):
    steps = ([said("assistant", f"Action {at}."), said("user", f"Observation {at}.")] for at in range(40))
    rows = texts(qwen, [RULES, TASK, *itertools.chain(*steps), said("assistant", "Done.")], max_length=300)
    assert len(rows) > 3
    assert all("List every tide." in text for text, _ in rows)


def test_a_row_that_just_fits_is_not_parted(qwen):
    size = len(qwen.apply_chat_template(PLAIN)["input_ids"])
    assert len(texts(qwen, PLAIN, max_length=size)) == 1
    assert [label.partition("\n\n</think>\n\n")[2] for _, label in texts(qwen, PLAIN, max_length=size - 1)] == [
        *("Yes, café.<|im_end|>", "No milk.<|im_end|>")
    ]


def test_only_the_reply_to_a_result_that_fits_no_row_is_lost(qwen, tmp_path):
    messages = trace(6)
    messages[7] = result("water " * 300)
    split = turnloom.build(rows_of({"messages": messages}), Chat(tokenizer=qwen, max_length=500), tmp_path)["splits"][
        "train"
    ]
    assert (split["counts"]["replies"], split["skipped"]) == (6, {"too long even with one turn of context": 1})


def test_the_messages_that_are_rendered_grow_in_proportion_to_the_turns(qwen, monkeypatch):
    rendered, render = [], Renderer.text

    def counting(self, messages, *others, **named):
        rendered.append(len(messages))
        return render(self, messages, *others, **named)

    monkeypatch.setattr(Renderer, "text", counting)
    for length in (2048, 1 << 20):
        totals = []
        for steps in (100, 1000):
            rendered.clear()
            texts(qwen, trace(steps), max_length=length)
            totals.append(sum(rendered))
        assert totals[1] < 11 * totals[0]


def test_text_styles_mark_what_a_later_row_repeats(qwen):
    data = rows_of({"messages": trace(12), "tools": TOOLS})
    rows = turnloom.prepare(data, Chat(tokenizer=qwen, style="messages", max_length=1000))["messages"]
    replies = [own for row in rows for own in row if own["role"] == "assistant"]
    assert len(replies) > 13
    assert [own.get("tool_calls") for own in replies if own.get("weight") != 0] == [
        *([call(f"P{at}.")] for at in range(12)),
        None,
    ]
    pairs = turnloom.prepare(data, Chat(tokenizer=qwen, style="prompt-completion", max_length=1000))
    assert [own.get("tool_calls") for [own] in pairs["completion"]] == [*([call(f"P{at}.")] for at in range(12)), None]


@pytest.mark.parametrize(
    ("file", "template", "mark", "number"),
    [
        ("sharegpt_tools.json", "qwen2_5", '<tool_call>\n{"name"', 211),
        ("reasoning_tools.jsonl", "qwen3", "<think>\n", 112),
    ],
)
def test_real_calls_and_reasoning_are_all_trained_on(shared, file, template, mark, number):
    tokenizer = tokenizer_for(source_of(template))
    talks = turnloom.load_dataset("conversations", data_files=shared / "data/conversations" / file, split="train")
    rows = turnloom.prepare(talks, Chat(tokenizer=tokenizer, max_length=99_999))
    labelled = tokenizer.decode([id for labels in rows["labels"] for id in labels if id >= 0])
    assert (labelled.count(mark), labelled.count("<think>\n\n</think>")) == (number, 0)
