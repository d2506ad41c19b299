"""Numbers and dates reach a chat model as they were written, and a template that fails says so."""

import json

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from chat_templates import said, source_of, tokenizer_for
from support import rows_of, talk, write_json_lines
from turnloom._core.json_columns import safely_spelled

TURNS = "{% for message in messages %}{{ message.content }}<|im_end|>{% endfor %}"


@pytest.fixture(scope="module")
def qwen():
    return tokenizer_for(source_of("qwen2_5"))


def calling(arguments):
    call = {"type": "function", "function": {"name": "set", "arguments": arguments}}
    return {"messages": [said("user", "Go."), said("assistant", "", tool_calls=[call])]}


def labelled(tokenizer, rows):
    (row,) = turnloom.prepare(rows, turnloom.Chat(tokenizer=tokenizer, max_length=9999))
    return tokenizer.decode([label for label in row["labels"] if label != -100])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("value", [0.3, [1.0, -2.5e-07, 0.1234567890123456, "0.3"], 10**20, [2**64, 0.7]], ids=str)
def test_a_calls_numbers_arrive_as_they_were_written(value, streaming, qwen, tmp_path):
    path = write_json_lines(tmp_path / "in.jsonl", [calling({"x": value})])
    talks = turnloom.load_dataset("conversations", data_files=path, split="train", streaming=streaming)
    assert json.dumps({"x": value}) in labelled(qwen, talks)
    turnloom.build(talks, turnloom.Chat(style="messages"), tmp_path / "out")
    for rows in (talks, datasets.load_dataset(str(tmp_path / "out"), split="train")):
        message = next(iter(rows))["messages"][1]
        assert (json.loads(message) if isinstance(message, str) else message) == calling({"x": value})["messages"][1]


@pytest.mark.parametrize("streaming", [False, True])
def test_so_do_those_of_any_dataset_with_json_columns(streaming, qwen):
    features = datasets.Features({"messages": datasets.List(datasets.Json())})
    rows = datasets.Dataset.from_list([calling({"x": 0.3})], features)
    assert '{"x": 0.3}' in labelled(qwen, rows.to_iterable_dataset() if streaming else rows)


@settings(max_examples=300)
@given(
    st.lists(st.floats(-1e9, 1e9).map(lambda number: round(number, 9)) | st.integers(-(2**63), 2**63 - 1) | st.text())
)
def test_datasets_decodes_the_stored_spelling_exactly(values):
    spelled = safely_spelled(json.dumps(values))
    assert json.loads(spelled) == datasets.Json().decode_example(spelled) == values


def test_arguments_that_are_nested_too_deep_stay_text(qwen):
    deep = '{"a":' * 600 + "1" + "}" * 600
    assert "1" + "}" * 600 in labelled(qwen, rows_of(calling(deep)))


def test_a_template_prints_one_date_which_the_manifest_and_the_state_keep(qwen, tmp_path):
    rows, template = rows_of(talk(["q", "a"], [1, 2])), "{{ strftime_now('on %-d %B %Y, %d/%m') }}" + TURNS
    usual, other = (
        turnloom.Chat(tokenizer=qwen, chat_template=template, **own) for own in ({}, {"date": "2031-03-09"})
    )
    texts = [qwen.decode(turnloom.prepare(rows, recipe)[0]["input_ids"]) for recipe in (usual, other)]
    assert [text.partition("q")[0] for text in texts] == ["on 1 January 2026, 01/01", "on 9 March 2031, 09/03"]
    assert turnloom.build(rows, usual, tmp_path)["recipe"]["settings"]["date"] == "2026-01-01"
    with pytest.raises(turnloom.StateError, match="date"):
        turnloom.stream(rows, other, batch_size=1).load_state_dict(
            turnloom.stream(rows, usual, batch_size=1).state_dict()
        )
    with pytest.raises(turnloom.SettingsError, match="--date"):
        turnloom.Chat(date="09/03/31")


@pytest.mark.parametrize(
    "start", ["{{ 1 // 0 }}", "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "{{ " + "(" * 900]
)
def test_a_template_that_fails_in_any_way_gives_one_message(start, qwen):
    with pytest.raises(turnloom.TokenizerError, match="pass --chat-template"):
        turnloom.prepare(rows_of(talk(["q", "a"], [1, 2])), turnloom.Chat(tokenizer=qwen, chat_template=start + TURNS))
