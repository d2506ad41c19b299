"""Each layout of conversations, given to the command with no --corpus. All files are model-written."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import turnloom
from chat_templates import said

from ..corpora import json_lines, read, write

Q, A, WRONG = "Is the oven hot?", "Not yet.", "Ask the cat."
ASK, REPLY = said("user", Q), said("assistant", A)
EARLIER = [said("user", "Morning."), said("assistant", "Good morning.")]
SCHEMA = {"type": "object", "properties": {"shelf": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "probe", "parameters": SCHEMA}}
ARGUMENTS = {"shelf": "top"}


def parts(role, *own):
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in own]}


def spoken(who, text, *turns):
    return [{who: speaker, text: words} for speaker, words in turns]


ONE_ANSWER = {
    "bare list": [ASK, REPLY],
    "two names": {"Frage": Q, "Antwort": A},
    "pair of turns": {"conversation": [{"human": Q, "assistant": A}]},
    "pair of texts": {"conversation": [[Q, A]]},
    "one string": {"text": f"### Human: {Q}### Assistant: {A}"},
    "ChatML": {"text": f"<|im_start|>user\n{Q}<|im_end|>\n<|im_start|>assistant\n{A}<|im_end|>"},
    "sender": {"chat_messages": spoken("sender", "text", ("human", Q), ("assistant", A), ("human", "Oh."))},
    "agent": {"dialog": spoken("speaker", "text", ("customer", Q), ("agent", A), ("customer", "Oh."))},
    "SYSTEM": {"turns": spoken("speaker", "utterance", ("USER", Q), ("SYSTEM", A), ("USER", "Oh."))},
    "ESConv": {"dialog": spoken("speaker", "content", ("seeker", Q), ("supporter", A), ("seeker", "Oh."))},
    "ESConv on the Hub": {"text": json.dumps({"dialog": spoken("speaker", "text", ("usr", Q), ("sys", A))})},
    "TRL's preference": {"prompt": Q, "chosen": A, "rejected": WRONG},
    "implicit prompt": {"chosen": [ASK, REPLY], "rejected": [ASK, said("assistant", WRONG)]},
    "ShareGPT's preference": {
        "conversations": [{"from": "human", "value": Q}],
        "chosen": {"from": "gpt", "value": A},
        "rejected": {"from": "gpt", "value": WRONG},
    },
    "OpenAI's preference": {
        "input": {"messages": [ASK]},
        "preferred_output": [REPLY],
        "non_preferred_output": [said("assistant", WRONG)],
    },
    "Gemini": {"contents": [parts("user", Q), parts("model", A)]},
    "Gemini's log": {"contents": [parts("user", Q)], "candidates": [{"content": parts("model", A)}]},
    "batch": {"request": {"messages": [ASK]}, "response": {"body": {"choices": [{"message": REPLY}]}}},
    "Responses' log": {"request": {"input": Q}, "response": {"output": [{"type": "message", "id": "m", **REPLY}]}},
    "Anthropic's log": {"request": {"messages": [ASK]}, "response": {"type": "message", "usage": {"n": 1}, **REPLY}},
    "a key called data": {"messages": [ASK, REPLY], "data": []},
}
AFTER_HISTORY = {
    "chosen": {"prompt": [*EARLIER, ASK], "chosen": [REPLY], "rejected": [said("assistant", WRONG)]},
    "HH-RLHF": {
        key: f"\n\nHuman: Morning.\n\nAssistant: Good morning.\n\nHuman: {Q}\n\nAssistant: {text}"
        for key, text in [("chosen", A), ("rejected", WRONG)]
    },
    "choices": {"messages": [*EARLIER, ASK], "choices": [{"message": REPLY}]},
    "completion": {"prompt": [*EARLIER, ASK], "completion": [REPLY]},
    "kto_tag": {"messages": [*EARLIER, ASK, REPLY], "kto_tag": True},
    "KTO's label": {"messages": [*EARLIER, ASK, REPLY], "label": True},
    "Responses": {
        "input": [*EARLIER, ASK],
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": A}]}],
    },
    **{
        f"{key}: {value}": {"messages": [EARLIER[0], EARLIER[1] | {key: value}, ASK, REPLY]}
        for key, value in [("weight", 0), ("loss", False), ("loss_mask", 0), ("train", False), ("masked", True)]
    },
}
WITH_A_CALL = {
    "Anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "tools": [{"name": "probe", "input_schema": SCHEMA}],
        "messages": [
            ASK,
            said("assistant", [{"type": "tool_use", "id": "c", "name": "probe", "input": ARGUMENTS}]),
            said("user", [{"type": "tool_result", "tool_use_id": "c", "content": "cold"}]),
            REPLY,
        ],
    },
    "ms-swift": {
        "tools": json.dumps([TOOL]),
        "messages": [
            said("system", "Be brief."),
            ASK,
            said("tool_call", json.dumps({"name": "probe", "arguments": ARGUMENTS})),
            said("tool_response", "cold"),
            REPLY,
        ],
    },
    "Responses": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "probe", "parameters": SCHEMA}],
        "input": [
            ASK,
            {"type": "function_call", "call_id": "c", "name": "probe", "arguments": json.dumps(ARGUMENTS)},
            {"type": "function_call_output", "call_id": "c", "output": "cold"},
        ],
        "output": [{"type": "message", **REPLY}],
    },
    "Gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [{"name": "probe", "parameters": SCHEMA | {"type": "OBJECT"}}]}],
        "contents": [
            parts("user", Q),
            parts("model", {"functionCall": {"name": "probe", "args": ARGUMENTS}}),
            parts("user", {"functionResponse": {"name": "probe", "response": "cold"}}),
            parts("model", A),
        ],
    },
    "a schema as text, and null tool_calls": {
        "tools": [{"type": "function", "function": {"name": "probe", "parameters": json.dumps(SCHEMA)}}],
        "messages": [
            said("system", "Be brief."),
            ASK,
            said("assistant", None, tool_calls=None, function_call={"name": "probe", "arguments": ARGUMENTS}),
            said("function", "cold"),
            REPLY,
        ],
    },
}


@pytest.mark.parametrize("record", ONE_ANSWER.values(), ids=ONE_ANSWER)
def test_the_answer_is_the_only_target(build, record):
    built = build({"a.jsonl": json_lines(record, record)})
    assert (built.prompts, [row["completion"] for row in built.rows]) == ([[("user", Q)]] * 2, [[REPLY]] * 2)


@pytest.mark.parametrize("record", AFTER_HISTORY.values(), ids=AFTER_HISTORY)
def test_what_leads_to_an_answer_is_only_context(build, record):
    built = build({"a.jsonl": json_lines(record)})
    assert (built.prompts, built.targets) == (
        [[("user", "Morning."), ("assistant", "Good morning."), ("user", Q)]],
        [A],
    )


@pytest.mark.parametrize("record", WITH_A_CALL.values(), ids=WITH_A_CALL)
def test_a_call_its_result_and_its_schema(build, record):
    built = build({"a.jsonl": json_lines(record)})
    row = built.rows[-1]
    assert built.prompts[-1] == [("system", "Be brief."), ("user", Q), ("assistant", ""), ("tool", "cold")]
    assert row["prompt"][2]["tool_calls"][0]["function"] == {"name": "probe", "arguments": ARGUMENTS}
    assert (row["tools"], built.targets[-1]) == ([TOOL], A)


def test_a_response_that_goes_on_from_a_prefill_is_read(build):
    record = {"request": {"messages": [ASK, said("assistant", "Not")]}, "response": said("assistant", " yet.")}
    built = build({"a.jsonl": json_lines(record)})
    assert (built.prompts, built.targets) == ([[("user", Q), ("assistant", "Not")]], [" yet."])


def test_parquet_does_not_lend_one_call_the_arguments_of_another(build, tmp_path):
    calls = [{"name": "probe", "arguments": ARGUMENTS}, {"name": "heat", "arguments": {"degrees": 200}}]
    records = [{"messages": [ASK, said("assistant", "", tool_calls=[{"function": call}])]} for call in calls]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    built = build({"a.parquet": (tmp_path / "a.parquet").read_bytes()})
    assert [row["completion"][0]["tool_calls"][0]["function"] for row in built.rows] == calls


@pytest.mark.parametrize("result", [[], [{"sender": "oven", "degrees": 0.3}], {"text": "cold", "type": "reading"}])
def test_a_tools_result_keeps_every_value(build, result):
    call = said("assistant", "", tool_calls=[{"function": {"name": "probe", "arguments": ARGUMENTS}}])
    built = build({"a.jsonl": json_lines({"messages": [ASK, call, said("tool", result), REPLY]})})
    assert json.loads(built.prompts[-1][-1][1]) == result


def test_arguments_that_are_null_are_empty(build):
    call = {"type": "function", "function": {"name": "clock", "arguments": "null"}}
    [row] = build({"a.jsonl": json_lines({"messages": [ASK, said("assistant", "", tool_calls=[call])]})}).rows
    assert row["completion"][0]["tool_calls"][0]["function"]["arguments"] == {}


def test_an_analysis_channel_is_reasoning(build):
    replies = [said("assistant", "Feel it.", channel="analysis"), said("assistant", A, channel="final")]
    [row] = build({"a.jsonl": json_lines({"messages": [ASK, *replies]})}).rows
    assert row["completion"] == [said("assistant", A, reasoning_content="Feel it.")]


@pytest.mark.parametrize("key", ["kto_tag", "label"])
def test_an_answer_that_is_marked_bad_is_no_target(build, key):
    records = [{"messages": [ASK, said("assistant", text)], key: text == A} for text in (WRONG, A)]
    assert build({"a.jsonl": json_lines(*records)}).targets == [A]


def test_rival_choices_are_never_joined(build):
    record = {"messages": [ASK], "choices": [{"message": REPLY}, {"message": said("assistant", "Soon.")}]}
    built = build({"a.jsonl": json_lines(record)})
    assert (built.prompts, built.targets) == ([[("user", Q)]] * 2, [A, "Soon."])


def test_a_key_that_may_hold_the_answer_is_refused_and_others_are_named_once(build):
    record = {"messages": [ASK, REPLY], "output": "Something else.", "origin": "web"}
    assert "add --columns output=" in build({"a.jsonl": json_lines(record, record)}, status=1)
    built = build({"a.jsonl": json_lines(record, record)}, "--columns", "output=")
    assert (built.targets, built.err.count("origin")) == ([A, A], 1)


@pytest.mark.parametrize(
    "files",
    [
        {"a.jsonl": json_lines({"dialogue": ["Soup?", "Yes.", "Me too.", "Good."], "speakers": list("ABCA")})},
        {"a.jsonl": json_lines({"dialogue": "Ida: Soup?\nUgo: Yes.\nPia: Me too.\nIda: Good."})},
        {
            "a.jsonl": json_lines(
                {"messages": spoken("speaker", "text", ("a", "Soup?"), ("b", "Yes."), ("c", "Me too."), ("a", "Good."))}
            )
        },
    ],
)
def test_three_people_stay_apart_and_each_reply_is_an_example(build, tmp_path, files):
    assert build(files).targets == ["Yes.", "Me too.", "Good."]
    last = read("conversations", tmp_path / "in")[-1]
    assert (last["speakers"], last["addressees"]) == ([1, 2, 3, 1], [-1] * 4)


def test_the_people_in_a_story_have_no_roles(build):
    record = {"narrative": "At a shoot.", "speakers": ["Ida", "Client", "Model"], "dialogue": ["Go?", "Yes.", "Wait."]}
    assert build({"a.jsonl": json_lines(record)}).targets == ["Yes.", "Wait."]


def test_assistant_chooses_the_speaker(build):
    files = {"a.jsonl": json_lines({"dialogue": "Ida: Soup?\nUgo: Yes.\nIda: Good.\nUgo: Now?"})}
    assert build(files, "--assistant", "ugo").targets == ["Yes.", "Now?"]
    assert "There are Ida, Ugo" in build(files, "--assistant", "Pia", status=1).replace("'", "")
    files = {"a.jsonl": json_lines({"messages": [*EARLIER, ASK, REPLY]})}
    assert build(files, "--assistant", "user").targets == [Q]


def test_every_reply_of_the_assistant_is_a_target(build):
    assert build({"a.jsonl": json_lines({"messages": [*EARLIER, ASK, REPLY]})}).targets == ["Good morning.", A]


def test_the_rejected_answer_is_kept_beside_the_row(tmp_path):
    [row] = read("conversations", write(tmp_path, {"a.jsonl": json_lines(AFTER_HISTORY["HH-RLHF"])}))
    assert row["rejected"] == [said("assistant", WRONG)]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_unknown_names_are_listed_with_the_option_that_maps_them(build, name):
    files = {name: f"title,gold\n{Q},{A}\n" if name == "a.csv" else json_lines({"title": Q, "gold": A})}
    problem = build(files, status=1)
    assert all(words in problem for words in ("title", "gold", "--columns question=NAME,answer=NAME"))
    assert build(files, "--columns", "question=title,answer=gold").targets == [A]
    assert "as in question=title" in build(files, "--columns", "title=question", status=1)


def test_a_run_that_would_skip_most_of_a_file_stops(build):
    files = {"a.jsonl": json_lines({"messages": [ASK, REPLY]}, *[{"messages": [{"role": "user"}]}] * 20)}
    assert "most of the file would be skipped" in build(files, "--on-error", "skip", status=1)


@pytest.mark.parametrize("flags", [[], ["--dedupe"]])
def test_a_split_with_no_replies_is_empty(build, flags, tmp_path):
    built = build({"train.jsonl": json_lines([ASK, REPLY]), "test.jsonl": json_lines({"messages": [ASK]})}, *flags)
    assert (built.targets, "test.jsonl gave no rows" in built.err) == ([A], True)
    talks = turnloom.load_dataset("conversations", data_dir=tmp_path / "in")
    assert turnloom.prepare(talks, turnloom.Chat(style="prompt-completion")).num_rows == {"train": 1, "test": 0}
