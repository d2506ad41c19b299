import itertools
import json

import datasets
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from chat_templates import said, source_of
from support import CHAT_TOKENIZER, sample
from turnloom import InputError
from turnloom.builders.conversations.layouts import conversation_of
from turnloom.builders.conversations.plain import plain_columns
from turnloom.builders.conversations.turns import messages_of
from turnloom.processing.conversations.examples import model_row, thread_of

from .corpora import json_lines, read, write

ASKED = [said("system", "Be brief."), said("user", "Tea?"), said("assistant", "Yes.")]
TOOL = {"name": "tide", "parameters": {}}
CALL = {"name": "tide", "arguments": {"place": "Brest"}}
WITH_CALL = [
    said("user", "When?"),
    said("assistant", "", tool_calls=[{"type": "function", "function": CALL}]),
    said("tool", "4"),
    said("assistant", "Four."),
]


@pytest.fixture
def rows_of(tmp_path):
    return lambda *records, **more: read("conversations", write(tmp_path, {"a.json": json_lines(*records)}), **more)


def test_lists_of_one_speaker_and_text_are_refused_with_a_remedy(rows_of):
    turns = [["Ann", "Tea?"], ["Bo", "Yes."], ["Ann", "Good."]]
    with pytest.raises(InputError, match=r"line 1: .*Put the turns of a conversation under a key"):
        rows_of(*turns)
    assert [row["speakers"] for row in rows_of({"messages": turns})] == [[1, 2], [1, 2, 1]]


def shared_gpt(*turns):
    return [{"from": who, "value": text} for who, text in turns]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": ASKED},
        ASKED,
        {"Messages": [{"Role": each["role"].upper(), "Content": each["content"]} for each in ASKED]},
        {"messages": [said(each["role"], [{"type": "text", "text": each["content"]}], name=None) for each in ASKED]},
        {"messages": json.dumps(ASKED), "tools": "[]"},
        {"prompt": ASKED[:2], "completion": ASKED[2:], "label": True},
        {"messages": ASKED[:2], "response": "Yes."},
        {"messages": [*ASKED[:2], said("agent", "Yes.")]},
        {"messages": [ASKED[0], said("customer", "Tea?"), ASKED[2]]},
        {"prompt": "Tea?", "completion": "Yes.", "system": "Be brief."},
        {"conversations": shared_gpt(("human", "Tea?"), ("gpt", "Yes.")), "system": "Be brief.", "tools": ""},
        {"instruction": "Tea?", "input": "", "output": "Yes.", "system": "Be brief.", "label": "drinks"},
    ],
)
def test_one_conversation_in_each_layout(rows_of, record):
    core = {"utterances": ["Tea?", "Yes."], "speakers": [1, 2], "addressees": [-1, 1], "reply_to": [-1, 0]}
    own = {
        "label": 1,
        "messages": ASKED,
        "tools": None,
        "rejected": None,
        "score": None,
        "chat_template_kwargs": None,
        "thread": thread_of(core["utterances"]),
    }
    assert rows_of(record) == [{"id": "0", **core, **own}]


@pytest.mark.parametrize(
    "second",
    [
        WITH_CALL[1],
        said("assistant", None, tool_calls=[{"function": CALL | {"arguments": '{"place":"Brest"}'}}]),
        said("assistant", None, function_call=CALL),
        said("assistant", [{"type": "tool_call", "value": json.dumps(CALL)}]),
        {"from": "function_call", "value": json.dumps(CALL)},
    ],
)
def test_tool_calls(rows_of, second):
    [row] = rows_of(
        {"messages": [WITH_CALL[0], second, said("observation", 4), WITH_CALL[3]], "tools": json.dumps([TOOL])}
    )
    assert (row["messages"], row["tools"]) == (WITH_CALL, [{"type": "function", "function": TOOL}])
    assert (row["utterances"][1], row["speakers"]) == (json.dumps(CALL), [1, 2, 3, 2])


@pytest.mark.parametrize(
    ("place", "reply"),
    [
        (None, said("assistant", "Yes.", reasoning_content="Hm.")),
        ("thinking", said("assistant", "Yes.", thinking="Hm.")),
        ("tags", said("assistant", "<think>\nHm.\n</think>\n\nYes.")),
    ],
)
def test_reasoning(rows_of, place, reply):
    parts = [{"type": "reasoning", "value": "Hm."}, {"type": "text", "value": "Yes."}]
    assert rows_of({"messages": [ASKED[1], said("assistant", parts)]}, reasoning_as=place)[0]["messages"][1] == reply


def test_alpacas_input_and_history(rows_of):
    [row] = rows_of({"instruction": "Add.", "input": "1 2", "output": 3, "history": [["Hi", "Hello"]], "label": False})
    assert (row["utterances"], row["label"]) == (["Hi", "Hello", "Add.\n1 2", "3"], 0)


def test_plain_lists(rows_of):
    _, texts, _, named = rows_of(
        {"dialog": ["a ", "b", "c"], "act": [1, 2, 3]},
        {"lines": [{"caller": who, "text": text} for who, text in zip("ABCC", "abcd", strict=True)]},
    )
    assert (texts["speakers"], texts["messages"][:2]) == (
        [1, 2, 1],
        [said("assistant", "a", weight=0), said("user", "b")],
    )
    assert named["messages"] == [said("user", "Speaker 1: a\nSpeaker 2: b"), said("assistant", "c\nd")]


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        ({"messages": [said("user", [{"type": "image_url", "image_url": {}}])]}, "'image_url', and only text is read"),
        ({"messages": ASKED, "images": ["a.png"]}, "image or audio"),
        ({"messages": [*ASKED, said("critic", "No.")]}, "the role 'critic' is not one of"),
        ({"conversations": shared_gpt(("function_call", "tide(1)"))}, "a tool call is JSON"),
        ({"messages": [{"role": "user"}]}, "content is missing"),
        ({"messages": []}, "no turns"),
        ({"messages": ASKED, "label": 3}, "label 3 is not one of"),
        ({"title": "a", "gold": "b"}, "a record needs messages"),
    ],
)
def test_bad_records(rows_of, record, problem):
    with pytest.raises(InputError, match=f"line 2: .*{problem}.*--on-error skip"):
        rows_of({"messages": ASKED}, record)
    assert len(rows_of({"messages": ASKED}, record, on_error="skip")) == 1


def unmarked(messages):
    return [{key: value for key, value in message.items() if key != "weight"} for message in messages]


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("style", ["messages", "prompt-completion"])
def test_turnloom_reads_back_its_own_output(tmp_path, cli, format, style):
    own = write(tmp_path / "in", {"a.json": json_lines({"messages": WITH_CALL, "tools": [TOOL]}, {"messages": ASKED})})
    for number, talks in enumerate([sample("focus"), turnloom.load_dataset("conversations", data_dir=own)["train"]]):
        out = tmp_path / str(number)
        turnloom.build(talks, turnloom.Chat(style=style, train_on="last"), out, format)
        expected = turnloom.prepare(talks, turnloom.Chat(style="messages"))
        back = turnloom.load_dataset("conversations", data_dir=out, split="train")
        assert list(map(unmarked, back["messages"])) == list(map(unmarked, expected["messages"]))
        assert cli("show", out).status == cli("verify", out).status == 0
    assert back[0]["tools"] == datasets.load_dataset(str(out), split="train")[0]["tools"] == talks[0]["tools"]


@pytest.mark.parametrize(
    ("name", "records"), [("sharegpt_tools.json", 300), ("alpaca.json", 999), ("reasoning_tools.jsonl", 50)]
)
def test_real_files(shared, toy, name, records):
    from transformers import PreTrainedTokenizerFast

    talks = turnloom.load_dataset("conversations", data_files=shared / "data/conversations" / name, split="train")
    assert len(talks) == len(turnloom.prepare(talks, turnloom.CrossEncoder(tokenizer=toy))) / 2 == records
    theirs = PreTrainedTokenizerFast.from_pretrained(CHAT_TOKENIZER, chat_template=source_of("qwen3"))
    rows = turnloom.prepare(talks, turnloom.Chat(tokenizer=theirs, max_length=99_999, keep_columns=["id"]))
    for talk, (_, found) in zip(talks, itertools.groupby(rows, lambda row: row["id"]), strict=True):
        own = list(found)
        assert own[-1]["input_ids"] == theirs.apply_chat_template(talk["messages"], talk["tools"])["input_ids"]
        stops = sum(row["labels"].count(theirs.eos_token_id) for row in own)
        assert stops == sum(each["role"] == "assistant" for each in talk["messages"])


TEXTS = st.text(st.sampled_from('ab "\\\n\t\x01\x7f/é\u2028😀') | st.characters(exclude_categories=["Cs"]), max_size=8)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.none() | TEXTS, st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3)), min_size=1, max_size=4
    ),
    st.booleans(),
)
def test_arrow_reads_plain_lines_as_the_reader_of_records_does(talks, as_ascii):
    records, wanted = [], []
    for system, pairs in talks:
        messages = [
            {"role": role, "content": text}
            for pair in pairs
            for role, text in zip(["user", "assistant"], pair, strict=True)
        ]
        records.append({"messages": [{"role": "system", "content": system}] * (system is not None) + messages})
        row = model_row(messages_of(conversation_of(records[-1]).items))
        wanted.append(row | {"thread": thread_of(row["utterances"]), "label": 1})
    lines = "".join(json.dumps(record, ensure_ascii=as_ascii) + "\n" for record in records)
    assert pa.table(plain_columns(lines.encode())).to_pylist() == json.loads(json.dumps(wanted))


@pytest.mark.parametrize(
    "messages",
    [
        ASKED[:2],
        ASKED[2:],
        [*ASKED, ASKED[0]],
        [ASKED[1], ASKED[2] | {"weight": 0}],
        [ASKED[1], {"role": "assistant", "content": None}],
        [],
        None,
    ],
)
def test_arrow_leaves_anything_else_to_that_reader(messages):
    assert plain_columns(json.dumps({"messages": messages}).encode() + b"\n") is None
