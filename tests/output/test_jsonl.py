"""JSON lines, against the rules by which OpenAI's fine-tuning, MLX and LLaMA-Factory read them."""

import json

import datasets
import pytest

import turnloom
from chat_templates import CONVERSATIONS, PLAIN, TOOLS, said
from support import rows_of, sample, talk, write_json_lines
from turnloom import Chat

BARE_CALLS = [
    {"type": "function", "function": {"name": "tide", "arguments": {"place": place}}} for place in ("Brest", "Cork")
]
WITHOUT_IDS = [PLAIN[0], said("assistant", "", tool_calls=BARE_CALLS), said("tool", "4"), said("tool", "5"), PLAIN[1]]
KEYS = {"user": set(), "system": set(), "assistant": {"weight", "tool_calls"}, "tool": {"tool_call_id", "name"}}


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.fixture
def talks(tmp_path):
    records = [{"messages": CONVERSATIONS["system"]}, {"messages": WITHOUT_IDS, "tools": TOOLS}]
    path = write_json_lines(tmp_path / "in.jsonl", records)
    return turnloom.load_dataset("conversations", data_files={"train": path, "validation": path})


@pytest.mark.parametrize(("style", "rows"), [("messages", 2), ("prompt-completion", 4)])
def test_each_reply_has_the_weight_once_in_openais_layout(talks, cli, tmp_path, style, rows):
    turnloom.build(talks, Chat(style=style), out := tmp_path / "out", "jsonl")
    examples = lines(out / "train.jsonl")
    assert examples == lines(out / "valid.jsonl")  # the names that MLX looks for
    assert {tuple(example) for example in examples} == {("messages",), ("messages", "tools")}
    messages = [own for example in examples for own in example["messages"]]
    assert all(own.keys() - {"role", "content"} <= KEYS[own["role"]] for own in messages)
    assert sum(own["role"] == "assistant" and own.get("weight", 1) for own in messages) == 4
    _, called, *results, last = examples[-1]["messages"]
    assert [json.loads(call["function"]["arguments"])["place"] for call in called["tool_calls"]] == ["Brest", "Cork"]
    assert (
        [call["id"] for call in called["tool_calls"]]
        == [own["tool_call_id"] for own in results]
        == ["call00001", "call00002"]
    )
    assert last == PLAIN[1]
    assert cli("verify", out).status == cli("show", out).status == 0
    assert len(datasets.load_dataset(str(out), split="validation")) == rows


def test_llama_factory_gets_its_own_layout_only_where_it_would_misread_openais(talks, tmp_path):
    def read(out):
        entry = json.loads((out / "dataset_info.json").read_text())["train"]
        assert (entry["formatting"], entry["tags"]["user_tag"], entry["tags"]["role_tag"]) == (
            "sharegpt",
            "user",
            "role",
        )
        return lines(out / entry["file_name"])

    turnloom.build(talks, Chat(style="messages"), out := tmp_path / "out", "jsonl")
    plain, with_calls = read(out)
    turnloom.stream(out, batch_size=1).save_tokenizer(tmp_path / "model")
    assert not any((tmp_path / "model").iterdir())
    assert plain == {"messages": CONVERSATIONS["system"], "tools": ""}
    assert [own["role"] for own in with_calls["messages"]] == ["user", "function_call", "observation", "assistant"]
    assert json.loads(with_calls["messages"][1]["content"]) == [call["function"] for call in BARE_CALLS]
    assert json.loads(with_calls["tools"]) == [TOOLS[0]["function"]]
    turnloom.build(rows_of(talk(list("abc"), [2, 1, 2])), Chat(style="prompt-completion"), out, "jsonl", overwrite=True)
    assert read(out) == [{"messages": [said("user", "b"), said("assistant", "c")]}]
    assert not list(out.glob("llamafactory/*"))


def test_tensors_come_back_as_from_parquet(toy, tmp_path):
    recipe = turnloom.Addressee(tokenizer=toy)
    for format in ("jsonl", "parquet"):
        turnloom.build(sample("ubuntu-irc"), recipe, tmp_path / format, format, num_shards=2)
    for ours, theirs in zip(
        *(turnloom.stream(tmp_path / name, batch_size=4, shuffle=False) for name in ("jsonl", "parquet")), strict=True
    ):
        assert {name: own.tolist() for name, own in ours.items()} == {
            name: own.tolist() for name, own in theirs.items()
        }
    assert not (tmp_path / "jsonl/dataset_info.json").exists()


def test_a_column_that_json_cannot_hold_is_refused(tmp_path):
    rows = rows_of(talk(list("ab"), [1, 2]) | {"picture": b"\x89"})
    with pytest.raises(turnloom.SettingsError, match=r"picture.*--format parquet"):
        turnloom.build(rows, Chat(style="messages", keep_columns=["picture"]), tmp_path, "jsonl")


def test_a_field_that_is_only_called_date_is_held(tmp_path):
    rows = rows_of(talk(list("ab"), [1, 2]) | {"about": {"date": "Monday", "times": 2}})
    turnloom.build(rows, Chat(style="messages", keep_columns=["about"]), tmp_path / "out", "jsonl")
    assert lines(tmp_path / "out/train.jsonl")[0]["about"] == {"date": "Monday", "times": 2}
