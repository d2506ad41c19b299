"""What a conversation says about its own loss and its own template, from a file and from a stock dataset alike."""

import json

import datasets
import pytest
import tokenizers

import turnloom
from chat_templates import PLAIN, TOOLS, call, result, said, source_of, tokenizer_for
from support import write_json_lines
from turnloom import Chat

ASKED, END = said("user", "Sky?"), "<|im_end|>"


@pytest.fixture(scope="module")
def qwen():
    return tokenizer_for(source_of("qwen2_5"))


@pytest.fixture(params=["file", "dataset"])
def prepared(request, tmp_path, qwen):
    """Gives the text of a record's one row, and its labelled part."""

    def run(record, tokenizer=qwen, **settings):
        if request.param == "file":
            data = turnloom.load_dataset(
                "conversations", data_files=write_json_lines(tmp_path / "a.jsonl", [record]), split="train"
            )
        else:
            kinds = {list: datasets.List(datasets.Json()), dict: datasets.Json(), str: datasets.Value("string")}
            data = datasets.Dataset.from_list(
                [record], datasets.Features({key: kinds[type(own)] for key, own in record.items()})
            )
        [row] = turnloom.prepare(data, Chat(tokenizer=tokenizer, **settings))
        if "labels" not in row:
            return row
        return tokenizer.decode(row["input_ids"]), tokenizer.decode([id for id in row["labels"] if id >= 0])

    return run


def parts(*texts):
    return [{"type": "text", "text": text} | flags for text, flags in texts]


@pytest.mark.parametrize(
    "flag",
    [
        {"loss": False},
        {"loss_mask": 0},
        {"loss_weight": 0},
        {"train": False},
        {"training": False},
        {"trainable": False},
        {"masked": True},
        {"weight": 0},
        {"weight": "0.00"},
    ],
    ids=str,
)
def test_a_flag_takes_the_loss_off_a_message_or_a_part(prepared, flag):
    text, label = prepared({"messages": [PLAIN[0], PLAIN[1] | flag, *PLAIN[2:]]})
    assert ("Yes, café." in text, label) == (True, f"No milk.{END}")
    text, label = prepared(
        {"messages": [ASKED, said("assistant", parts(("Red? ", flag), ("Grey", {}), (" or not", flag), (".", {})))]}
    )
    assert ("assistant\nRed? Grey or not." in text, label) == (True, f"Grey.{END}")


def test_axolotls_ranges_of_characters(prepared):
    details = [
        {"begin_offset": 0, "end_offset": 4, "train": False},
        {"begin_offset": 5, "end_offset": 9, "train": True},
    ]
    assert prepared({"messages": [ASKED, said("assistant", "Red? Grey.", train_detail=details)]})[1] == f"Grey.{END}"


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (said("assistant", "Grey.", weight=0.1), "weight is 0.1"),
        (
            said("assistant", [*parts(("Grey.", {})), {"type": "reasoning", "text": "Hm.", "train": False}]),
            "cannot be kept from the loss",
        ),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(prepared, reply, problem):
    with pytest.raises(turnloom.InputError, match=problem):
        prepared({"messages": [ASKED, reply]})


def test_a_prompt_and_its_completion_are_read_as_trl_does(prepared):
    record = {"prompt": [ASKED, said("assistant", "The sky is")], "completion": [said("assistant", " blue.")]}
    text, label = prepared(record)
    assert ("assistant\nThe sky is blue." in text, label) == (True, f" blue.{END}")
    row = prepared(record, style="prompt-completion")
    assert [own["content"] for own in row["prompt"] + row["completion"]] == ["Sky?", "The sky is", " blue."]
    completion = [said("assistant", "", tool_calls=[call("Brest")]), result("At 4."), said("assistant", "At four.")]
    label = prepared({"prompt": PLAIN[:3], "completion": completion})[1]
    assert ("café" in label, "Brest" in label, label.endswith(f"At four.{END}")) == (False, True, True)


def test_a_rows_variables_and_its_system_message_reach_the_template(prepared):
    record = {"messages": PLAIN[:2], "system": "Be brief.", "chat_template_kwargs": {"reasoning_effort": "high"}}
    text, _ = prepared(record, tokenizer_for(source_of("gptoss")), template_option={"reasoning_effort": "low"})
    assert "Reasoning: high" in text
    assert "Be brief." in text
    assert prepared(record, style="messages")["chat_template_kwargs"] == {"reasoning_effort": "high"}


def test_a_developer_is_the_system_where_the_template_has_none(prepared):
    messages = [said("system", "Be kind."), said("developer", "One word."), *PLAIN]
    text, label = prepared({"messages": messages})
    assert text.startswith(f"<|im_start|>system\nBe kind.\n\nOne word.{END}")
    assert label == f"Yes, café.{END}No milk.{END}"


def test_harmonys_analysis_is_reasoning_and_null_is_no_arguments(prepared):
    thought = [said("assistant", "Look up.", channel="analysis"), said("assistant", "Grey.", channel="final")]
    assert (
        prepared({"messages": [ASKED, *thought]}, tokenizer_for(source_of("qwen3")))[1]
        == f"<think>\nLook up.\n</think>\n\nGrey.{END}"
    )
    bare = {"type": "function", "function": {"name": "clock", "arguments": "null"}}
    assert '"arguments": {}}' in prepared({"messages": [ASKED, said("assistant", "", tool_calls=[bare])]})[1]


def test_a_greeting_is_a_reply_too(prepared):
    assert (
        prepared({"messages": [said("system", "Greet."), said("assistant", "Hello."), *PLAIN[:2]]})[1]
        == f"Hello.{END}Yes, café.{END}"
    )


def test_the_command_stops_at_what_the_template_cannot_show_unless_it_is_to_skip(cli, tmp_path):
    tokenizer_for(source_of("smollm2")).save_pretrained(tmp_path / "model")
    records = [{"messages": PLAIN}, {"messages": [ASKED, said("assistant", "", tool_calls=[call("Brest")])]}]
    flags = [
        "--data",
        write_json_lines(tmp_path / "a.jsonl", records),
        "--tokenizer",
        tmp_path / "model",
        "-o",
        tmp_path / "out",
    ]
    done = cli("build", "chat", *flags)
    assert done.status
    assert "a.jsonl, line 2: the chat template of model leaves out a tool call" in " ".join(done.err.split())
    assert cli("build", "chat", *flags, "--on-error", "skip").status == 0
    split = json.loads((tmp_path / "out/manifest.json").read_text())["splits"]["train"]
    assert (split["written"], split["skipped"]) == (1, {"the chat template leaves out a tool call": 1})


def test_a_folders_template_for_tools(prepared, tmp_path):
    from transformers import AutoTokenizer

    saved = tokenizer_for(source_of("qwen2_5"))
    saved.chat_template = {"default": source_of("smollm2"), "tool_use": source_of("qwen2_5")}
    saved.save_pretrained(folder := tmp_path / "model")
    assert (folder / "additional_chat_templates/tool_use.jinja").exists()
    data = datasets.Dataset.from_list([{"messages": PLAIN, "tools": TOOLS}, {"messages": PLAIN, "tools": None}])
    turnloom.build(data, Chat(tokenizer=folder), tmp_path / "out")
    for source in (folder, tmp_path / "out/tokenizer"):
        theirs = AutoTokenizer.from_pretrained(source)
        wanted = [theirs.apply_chat_template(PLAIN, tools=tools)["input_ids"] for tools in (TOOLS, None)]
        assert list(turnloom.prepare(data, Chat(tokenizer=source))["input_ids"]) == wanted


def test_mistrals_corrected_pattern_is_taken_with_no_warning(tmp_path, caplog):
    from transformers import AutoTokenizer

    saved, steps = tokenizer_for(source_of("smollm2")), tokenizers.pre_tokenizers
    more = {str(at): len(saved) + at - 10 for at in range(10, 100_000)}  # only so large a vocabulary is Mistral's
    saved.backend_tokenizer.model = tokenizers.models.BPE(saved.get_vocab() | more, [("1", "2")])
    saved.backend_tokenizer.pre_tokenizer = steps.Sequence(
        [steps.Split(tokenizers.Regex(r"\d+"), "isolated"), steps.ByteLevel(False, use_regex=False)]
    )
    saved.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mistral", "transformers_version": "4.50.0"}))
    messages, mended = [ASKED, said("assistant", "12")], AutoTokenizer.from_pretrained(tmp_path, fix_mistral_regex=True)
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"fix_mistral_regex": True}))
    wanted = mended.apply_chat_template(messages)["input_ids"]
    assert wanted != saved.apply_chat_template(messages)["input_ids"]
    for source in (mended, tmp_path):
        assert (
            turnloom.prepare(datasets.Dataset.from_list([{"messages": messages}]), Chat(tokenizer=source))[0][
                "input_ids"
            ]
            == wanted
        )
    assert "splits some texts" not in caplog.text


@pytest.mark.parametrize(
    "reach",
    [
        "m.__class__",
        "m.content.__class__",
        "loop._iterator",
        "ns._Namespace__attrs",
        "m.update({})",
        "m.get.__self__",
    ],
)
def test_the_quick_look_ups_leave_the_sandbox_shut(qwen, reach):
    template = (
        "{% set ns = namespace(a=1) %}{% for m in messages %}{{ " + reach + ".x }}{{ m.content }}<|im_end|>{% endfor %}"
    )
    with pytest.raises(turnloom.TokenizerError, match="unsafe"):
        turnloom.prepare(
            datasets.Dataset.from_list([{"messages": PLAIN}]), Chat(tokenizer=qwen, chat_template=template)
        )


@pytest.mark.parametrize("text", ["ASSISTANT: no", "a\nUSER: b\nASSISTANT: c", "\nASSISTANT:"])
def test_a_header_that_is_no_token_may_stand_in_any_text(prepared, qwen, text):
    template = (
        "{% for m in messages %}\n{{ m.role | upper }}: {{ m.content }}{{ '<|im_end|>' if m.role == 'assistant' }}\n"
        "{% endfor %}{{ 'ASSISTANT:' if add_generation_prompt }}"
    )
    messages = [said(role, f"{text} {at}") for at, role in enumerate(["user", "assistant"] * 2)]
    assert prepared({"messages": messages}, chat_template=template)[1] == f" {text} 1{END} {text} 3{END}"
