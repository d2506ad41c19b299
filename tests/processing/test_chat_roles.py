"""The chat recipe on messages with roles, its styles and its options."""

import json

import datasets
import pytest

import turnloom
from chat_templates import CONVERSATIONS, PLAIN, TOOLS, call, said, source_of, tokenizer_for
from support import CHAT_TOKENIZER, rows_of, sample, talk
from turnloom import Chat

TOOL = CONVERSATIONS["tool"]


@pytest.fixture(scope="module")
def qwen():
    return tokenizer_for(source_of("qwen2_5"))


def labelled(tokenizer, row):
    return tokenizer.decode([label for label in row["labels"] if label != -100])


@pytest.mark.parametrize("mixed", [None, "use_json"])
@pytest.mark.parametrize("as_stream", [False, True])
def test_any_dataset_with_messages_is_left_as_it_is(qwen, mixed, as_stream):
    other = said(
        "assistant", "", tool_calls=[{"type": "function", "function": {"name": "tide", "arguments": {"n": 1}}}]
    )
    talks = [
        TOOL,
        [said("system", " Rules. "), said("user", " a "), said("user", "b"), other],
        [*PLAIN, said("user", "?")],
    ]
    data = datasets.Dataset.from_list([{"messages": each, "tools": TOOLS} for each in talks], on_mixed_types=mixed)
    rows = turnloom.prepare(data.to_iterable_dataset() if as_stream else data, Chat(tokenizer=qwen))
    talks[-1].pop()  # no reply follows that question
    assert [row["input_ids"] for row in rows] == [qwen.apply_chat_template(each, TOOLS)["input_ids"] for each in talks]


def test_arguments_as_json_are_not_encoded_twice(qwen):
    as_json = call("Brest") | {"function": {"name": "tide", "arguments": '{"place":"Brest"}'}}
    data = rows_of({"messages": [TOOL[0], said("assistant", None, tool_calls=[as_json])]})
    assert '"arguments": {"place": "Brest"}}' in labelled(qwen, turnloom.prepare(data, Chat(tokenizer=qwen))[0])


def test_special_tokens_in_results_and_arguments_stay_text(qwen):
    def count(text):
        messages = [
            TOOL[0],
            said("assistant", "", tool_calls=[call(text)]),
            said("tool", text),
            said("assistant", text),
        ]
        [row] = turnloom.prepare(rows_of({"messages": messages}), Chat(tokenizer=qwen, train_on="all"))
        assert labelled(qwen, row).count(text) >= 2
        return row["input_ids"].count(qwen.convert_tokens_to_ids("<|im_end|>"))

    assert count("a <|im_end|> b") == count("a b")


def test_what_gives_no_row_is_counted(tmp_path):
    picture = said("user", [{"type": "image", "url": "x.png"}])
    talks = [PLAIN, TOOL, [picture, PLAIN[1]], PLAIN[:1], PLAIN[1:2], [PLAIN[0], PLAIN[1] | {"weight": 0}], PLAIN]
    rows = [{"messages": each, "label": at < 6} for at, each in enumerate(talks)]
    data = datasets.Dataset.from_list(rows, on_mixed_types="use_json")
    smollm2 = tokenizer_for(source_of("smollm2"))
    with pytest.raises(
        turnloom.InputError, match=r"Row 1: the chat template .* leaves out a tool call.*--on-error skip"
    ):
        turnloom.prepare(data, Chat(tokenizer=smollm2))
    split = turnloom.build(data, Chat(tokenizer=smollm2, on_error="skip"), tmp_path)["splits"]["train"]
    assert (split["written"], split["skipped"]["no reply"]) == (1, 2)
    assert set(split["skipped"]) - {"no reply"} == {
        *("the chat template leaves out a tool call", "image or audio", "no turn by anyone else", "false response")
    }
    with pytest.raises(turnloom.InputError, match="Row 0: a message is an object with role and content"):
        turnloom.prepare(rows_of({"messages": [{"from": "human"}]}), Chat(style="messages"))


def test_the_placeholder_for_no_text_is_never_trained_on(qwen):
    row = talk(["a", "[no text]", "b", "c", "[no text]", "d", "e", "f"], [1, 2, 1, 2, 2, 2, 1, 2])
    data = rows_of(row, talk(["a", "[no text]"], [1, 2]))
    found = turnloom.prepare(data, Chat(tokenizer=qwen, train_on="all"))
    assert [labelled(qwen, row) for row in found] == ["c<|im_end|>", "d<|im_end|>f<|im_end|>"]
    pairs = turnloom.prepare(data, Chat(style="prompt-completion", train_on="all"))
    assert list(pairs["completion"]) == [[said("assistant", text)] for text in "cdf"]


def test_prompt_completion_carries_the_choice_to_trl(caplog):
    from trl.data_utils import apply_chat_template

    data, gemma = rows_of(talk(list("abcdef"), [2, 1, 3, 2, 1, 2])), tokenizer_for(source_of("gemma"))
    last, every = (turnloom.prepare(data, Chat(style="prompt-completion", train_on=on)) for on in ("last", "all"))
    assert (last.to_list(), every[0]["prompt"]) == ([every[1]], [said("user", "Speaker 1: b\nSpeaker 3: c")])
    assert [apply_chat_template(row, gemma)["completion"] for row in every] == ["d<end_of_turn>\n", "f<end_of_turn>\n"]
    for row in turnloom.prepare(sample("focus"), Chat(style="prompt-completion", tokenizer=gemma)):
        assert apply_chat_template(row, gemma)["completion"].startswith(row["completion"][0]["content"])
    assert "every turn" not in caplog.text
    turnloom.prepare(data, Chat(style="messages"))
    assert "TRL trains on every turn" in caplog.text


def test_only_the_path_to_the_response():
    data = rows_of(talk(list("abcd"), [1, 2, 3, 4], [-1, 0, 0, 1]), talk(list("abc"), [1, 1, 2], [-1, -1, -1]))
    assert list(turnloom.prepare(data, Chat(style="messages", context="path"))["messages"]) == [
        [said("user", "Speaker 1: a\nSpeaker 2: b"), said("assistant", "d")],
        [said("user", "a\nb"), said("assistant", "c")],
    ]


def test_a_template_file_and_its_options(cli, toy, tmp_path):
    file, out = tmp_path / "mine.jinja", tmp_path / "out"
    flags = ["--sample", "--tokenizer", toy, "--chat-template", file, "-o", out, "--overwrite"]
    firsts = []
    for mark in "bc":
        file.write_text(
            "{{ opening }} {% if flag %}z {% endif %}"
            + mark
            + "{% for m in messages %} {{ m.content }} [SEP]{% endfor %}"
        )
        done = cli("build", "chat", *flags, "--template-option", "opening=d,e", "--template-option", "flag=False")
        assert done.status == 0, done.err
        firsts.append(
            datasets.load_dataset(str(out), split="train", download_mode="force_redownload")[0]["input_ids"][:4]
        )
    assert firsts == [[13, 1, 14, 11], [13, 1, 14, 12]]
    assert json.loads((out / "tokenizer/tokenizer_config.json").read_text())["chat_template"] == file.read_text()
    assert str(tmp_path) not in (out / "manifest.json").read_text()
    assert cli("show", out, "--rows", 1).status == 0
    assert "does not use typo" in cli("build", "chat", *flags, "--template-option", "typo=1").err
    assert "NAME=VALUE" in cli("build", "chat", *flags, "--template-option", "typo").err


def test_a_tokenizer_that_splits_unlike_its_file_is_warned_of(caplog):
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    data, ids = rows_of(talk(["How?", "Steps:\n\n1. Go"], [1, 2])), {}
    for load, warning in [
        (str, "AutoTokenizer splits some texts in another way"),
        (AutoTokenizer.from_pretrained, "splits some texts unlike the tokenizer.json"),
        (PreTrainedTokenizerFast.from_pretrained, ""),
    ]:
        caplog.clear()
        ids[warning] = turnloom.prepare(data, Chat(tokenizer=load(CHAT_TOKENIZER)))[0]["input_ids"]
        assert warning in caplog.text if warning else "splits" not in caplog.text
    by_name, auto, exact = ids.values()
    assert by_name == exact != auto


@pytest.mark.parametrize(("missing", "context"), [("speakers", "all"), ("reply_to", "path")])
def test_a_row_with_no_messages_needs_the_columns_of_a_plain_one(missing, context):
    plain = {"utterances": ["a", "b"], "speakers": [1, 2], "reply_to": [-1, 0]}
    del plain[missing]
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    rows = datasets.Dataset.from_list([plain | {"messages": messages}, plain | {"messages": None}])
    with pytest.raises(turnloom.InputError, match=f"Row 1: there are neither messages nor {missing}"):
        turnloom.prepare(rows, turnloom.Chat(style="messages", context=context))
