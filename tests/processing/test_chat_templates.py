"""Every template that TRL ships, against `apply_chat_template` and TRL's twins with `{% generation %}` marks."""

import contextlib
import importlib.metadata
import itertools
import re

import jinja2
import pytest

import turnloom
from chat_templates import CONVERSATIONS, NAMES, PLAIN, TOOLS, encoded, said, source_of, tokenizer_for, twin_of
from support import ROOT

ROWS = {
    kind: {"messages": messages, "tools": TOOLS if any("tool_calls" in each for each in messages) else None}
    for kind, messages in CONVERSATIONS.items()
}
VISION = r"idefics\d|llava_next|smolvlm"
# The manual explains each of these. Name, kinds of conversation, and what one side labels beyond the other.
EXPLAINED = [
    (r"deepseekv4.*", ".*", r"</think>"),
    (r"laguna(_v2)?|qwen3_5_nothink|minicpmv4_7", "reasoning|think tags", r"(<think>\s*)?Thought \d\.\s*</think>"),
    (r"gemma4_v10", "reasoning", r"<\|channel>thought"),
    (r"diffusion_gemma", "tool|two calls", r"<\|turn>model"),
    (r"gemma4.*", "two calls", r"Looking\.(<turn\|>)?"),
]


def runs(tokenizer, ids, mask):
    """The labelled stretches, without the white space around them."""
    groups = itertools.groupby(zip(ids, mask, strict=True), key=lambda pair: bool(pair[1]))
    return [tokenizer.decode([id for id, _ in group]).strip() for is_labelled, group in groups if is_labelled]


def replies(tokenizer, row):
    return runs(tokenizer, row["input_ids"], [label != -100 for label in row["labels"]])


def agree(name, kind, ours, theirs):
    shorter, longer = sorted([ours, theirs], key=len)
    more = longer.removesuffix(shorter).strip()
    rules = [extra for names, kinds, extra in EXPLAINED if re.fullmatch(names, name) and re.fullmatch(kinds, kind)]
    return ours == theirs or (longer.endswith(shorter) and any(re.fullmatch(rule, more) for rule in rules))


@pytest.mark.parametrize("name", [name for name in NAMES if not re.fullmatch(VISION, name)])
def test_ids_labels_and_stops(name):
    tokenizer, twin = tokenizer_for(source_of(name)), twin_of(name)
    every, lasts = (encoded(tokenizer, list(ROWS.values()), train_on=choice) for choice in (None, "last"))
    for number, (kind, given) in enumerate(ROWS.items()):
        rows, [row] = ([row for row in found if row["source_row"] == number] for found in (every, lasts))
        if not row["input_ids"]:
            assert given["tools"], kind
            continue
        ours = [reply for own in rows for reply in replies(tokenizer, own)]
        answers = [each for each in given["messages"] if each["role"] == "assistant"]
        assert (len(ours), replies(tokenizer, row), rows[-1]["input_ids"]) == (
            len(answers),
            ours[-1:],
            row["input_ids"],
        )
        for reply, message in zip(ours, answers, strict=True):
            assert tokenizer.tokenize(reply)[-1] in tokenizer.get_added_vocab(), kind
            assert message["content"].rpartition("\n")[2] in reply or "tool_calls" in message, kind
            assert all(call["function"]["arguments"]["place"] in reply for call in message.get("tool_calls", ())), kind
        others = [each["content"] for each in given["messages"] if each["role"] != "assistant"]
        assert not any(text in reply for text in others for reply in ours), kind

        with contextlib.suppress(jinja2.TemplateError, TypeError):  # for a system message, or arguments as an object
            ids = tokenizer.apply_chat_template(given["messages"], tools=given["tools"])["input_ids"]
            assert row["input_ids"][: len(ids)] == ids, kind
            assert len(row["input_ids"]) - len(ids) == name.startswith("glm"), kind
            if twin:
                marked = tokenizer.apply_chat_template(
                    given["messages"], tools=given["tools"], chat_template=twin, return_assistant_tokens_mask=True
                )
                theirs = runs(tokenizer, marked["input_ids"], marked["assistant_masks"])
                if marked["input_ids"] == row["input_ids"] and len(rows) == 1:
                    assert all(agree(name, kind, *pair) for pair in zip(ours, theirs, strict=True)), (kind, theirs)
                elif not name.startswith("olmo3_instruct") and (name[:8], kind) != ("deepseek", "think tags"):
                    # A twin that keeps earlier reasoning still agrees on the last reply.
                    assert agree(name, kind, ours[-1], theirs[-1]), (kind, theirs)


@pytest.mark.parametrize("name", [name for name in NAMES if re.fullmatch(VISION, name)])
def test_templates_for_images_are_refused(name):
    with pytest.raises(turnloom.TokenizerError, match=r"refuses a conversation|vision models"):
        encoded(tokenizer_for(source_of(name)), [ROWS["plain"]])


def test_the_manual_counts_the_templates_of_its_version():
    manual = (ROOT / "docs/chat-models.md").read_text("utf-8")
    found = re.search(r"TRL ([\d.]+) ships (\d+) templates.*?(\d+) are\s+supported", manual, re.DOTALL)
    if found[1] != importlib.metadata.version("trl"):
        pytest.skip("the manual counts those of another TRL")
    assert (int(found[2]), int(found[3])) == (len(NAMES), sum(not re.fullmatch(VISION, name) for name in NAMES))


@pytest.mark.parametrize(
    ("name", "kind", "options", "label", "count"),
    [
        ("glm4moe", "plain", {}, "<think></think>\nNo milk.<|user|>", None),
        ("cohere2", "plain", {}, "No milk.<|END_RESPONSE|><|END_OF_TURN_TOKEN|>", None),
        ("gptoss", "plain", {}, "<|channel|>final<|message|>No milk.<|return|>", None),
        ("qwen3", "plain", {}, "<think>\n\n</think>\n\nNo milk.<|im_end|>", None),
        ("qwen3", "plain", {"enable_thinking": False}, "No milk.<|im_end|>", None),
        ("qwen3", "think tags", {}, "<think>\nThought 3.\n</think>\n\nNo milk.<|im_end|>", None),
        ("deepseek_r1_distill", "think tags", {}, "No milk.<｜end▁of▁sentence｜>", "reasoning that"),
        ("gemma", "system", {}, "No milk.<end_of_turn>", "system message put"),
        ("llama3_1_v2", "plain", {}, "No milk.<|eot_id|>", None),
    ],
)
def test_known_labels(name, kind, options, label, count):
    tokenizer = tokenizer_for(source_of(name))
    [row] = encoded(tokenizer, [ROWS[kind]], template_option=options, train_on="last")
    assert replies(tokenizer, row) == [label]
    assert [count in key for key, flag in row.items() if flag and key.startswith("changed")] == [True] * bool(count)


@pytest.mark.parametrize(
    ("name", "kind", "labelled"),
    [
        ("qwen3", "plain", [["Yes, café.<|im_end|>", "<think>\n\n</think>\n\nNo milk.<|im_end|>"]]),
        (
            "qwen3",
            "reasoning",
            [[f"<think>\nThought {at}.\n</think>\n\n{PLAIN[at]['content']}<|im_end|>"] for at in (1, 3)],
        ),
        ("gptoss", "plain", [[f"<|channel|>final<|message|>{PLAIN[at]['content']}<|return|>"] for at in (1, 3)]),
        ("phi3", "plain", [["Yes, café.<|end|>", "No milk.<|end|>\n<eos>"]]),
    ],
)
def test_a_reply_has_its_own_row_if_history_would_strip_it_or_stop_it_otherwise(name, kind, labelled):
    tokenizer = tokenizer_for(source_of(name))
    assert [replies(tokenizer, row) for row in encoded(tokenizer, [ROWS[kind]])] == labelled


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}", "'user', which is no token"),
        ("{% for m in messages %}{{ m.content }}{% endfor %}", "ends no reply"),
    ],
)
def test_a_template_with_no_stop_token_is_refused(template, problem):
    with pytest.raises(turnloom.TokenizerError, match=f"{problem}.*never learn to stop"):
        encoded(tokenizer_for(template), [ROWS["plain"]])


@pytest.mark.parametrize("name", ["smollm2", "llama3_1", "qwen3", "gemma3", "glm5", "mistral"])
def test_odd_texts_get_the_same_rows_by_either_path(name):
    """A key that no template reads keeps a conversation from the quick way to its shape."""
    tokenizer = tokenizer_for(source_of(name))
    texts = [
        " spaces \n",
        "x</think>y",
        "日本語",
        "<b>",
        "\ue0001\ue001",
        "<tool_response>a</tool_response>",
        "/nothink",
    ]
    plain = [[*PLAIN[:2], said("user", asked), said("assistant", reply)] for asked in texts for reply in texts]
    quick, slow = (
        encoded(tokenizer, [{"messages": [each | more for each in talk], "tools": None} for talk in plain])
        for more in ({}, {"unread": 1})
    )
    kept = [at for at, row in enumerate(slow) if row["input_ids"]]
    assert len(kept) > len(plain) / 2
    assert [quick[at] for at in kept] == [slow[at] for at in kept]
    for at in kept:
        if "<tool_response>" not in str(plain[at]):  # which is a special token here, and so is spelled out
            ids = tokenizer.apply_chat_template(plain[at])["input_ids"]
            assert quick[at]["input_ids"][: len(ids)] == ids


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "gemma3", "llama3_1", "gptoss"])
def test_a_greeting_is_labelled_or_counted_and_costs_no_other_reply(name):
    rows = encoded(tokenizer_for(source_of(name)), [{"messages": [said("assistant", "Hi."), *PLAIN], "tools": None}])
    lost = "skipped:a reply before any question, which the chat template refuses"
    assert sum(row["counts:replies"] + row[lost] for row in rows) == 3
