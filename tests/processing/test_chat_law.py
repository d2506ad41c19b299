"""Each reply is labelled once, as `apply_chat_template` renders it for the last turn, after that very context."""

import itertools
import json
import random
import re

import jinja2
import pytest

from chat_templates import TEXT_NAMES, TOOLS, call, encoded, result, said, source_of, tokenizer_for

SEEDS = 6  # one for each way to have tools and reasoning
ENDINGS = ["", "", " café ☕", "\n\nNext line.", ' "quoted"', " 日本語"]
ENDS_THE_LAST_OTHERWISE = r"gptoss.*|olmo3.*"
MARK = re.compile(r"[MRC]\d+x")
EMPTY_THINKING = re.compile(r"(?:\s|</?think>)+(?=[MRC]\d|<)")


def conversation(seed):
    """Each text has a mark of its own: M for a message's, R for reasoning and C for a call's argument."""
    rng, numbers = random.Random(seed), itertools.count()
    has_tools, reasoning = seed % 2, ["none", "key", "tags"][seed // 2 % 3]

    def text(kind):
        return f"{kind}{next(numbers)}x" + " word" * rng.randint(0, 12) + rng.choice(ENDINGS)

    def reply(content, **more):
        if reasoning == "tags" and not more and rng.random() < 0.6:
            return said("assistant", f"<think>\n{text('R')}\n</think>\n\n{content}")
        has_thought = reasoning == "key" and rng.random() < 0.6 and not (more and content)
        return said("assistant", content, **more, **({"reasoning_content": text("R")} if has_thought else {}))

    messages = [said("system", text("M"))] * (rng.random() < 0.5)
    for _ in range(rng.randint(2, 4)):
        messages.append(said("user", text("M")))
        for _ in range(rng.randint(0, 3) if has_tools else 0):
            ids = [f"call{next(numbers):05}" for _ in range(rng.choice([1, 1, 1, 1, 1, 2]))]
            messages.append(reply(text("M") * (rng.random() < 0.3), tool_calls=[call(text("C"), id) for id in ids]))
            messages += [result(text("M"), id) for id in ids]
        messages.append(reply(text("M")))
    return {"messages": messages, "tools": TOOLS if has_tools else None}


def marks_of(message):
    return set(MARK.findall(str(message)))


def rendered(tokenizer, messages, tools, **more):
    """With the two changes that the manual lists for a template that refuses a conversation."""
    with_json = [
        own | {"tool_calls": [each | {"function": as_json(each["function"])} for each in own["tool_calls"]]}
        if "tool_calls" in own
        else own
        for own in messages
    ]
    moved = [said("user", f"{messages[0]['content']}\n{messages[1]['content']}"), *messages[2:]] if messages[1:] else []
    for each in (messages, with_json, moved):
        try:
            return tokenizer.apply_chat_template(each, tools=tools, tokenize=False, **more)
        except (jinja2.TemplateError, TypeError, ValueError):
            continue
    return None


def as_json(function):
    return function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}


def labelled_runs(tokenizer, row):
    """Each as the text before it, and its own."""
    at = 0
    for is_labelled, run in itertools.groupby(row["labels"], lambda label: label != -100):
        start, at = at, at + len(list(run))
        if is_labelled:
            yield tokenizer.decode(row["input_ids"][:start]), tokenizer.decode(row["input_ids"][start:at])


def plain(text):
    return EMPTY_THINKING.sub("", text)


def check(tokenizer, name, given, rows):
    messages, tools = given["messages"], given["tools"]
    replies = [at for at, own in enumerate(messages) if own["role"] == "assistant"]
    seen = []
    for before, label in (run for row in rows for run in labelled_runs(tokenizer, row)):
        found = [at for at in replies if marks_of(messages[at]) & marks_of(label)]
        assert len(found) == 1, (before, label)
        [at] = found
        seen.append(at)
        shown = marks_of(before)
        context = [own for own in messages[:at] if marks_of(own) & shown or own["role"] == "system"]
        assert context[-1] is messages[at - 1]
        sample = rendered(tokenizer, [*context, messages[at]], tools)
        prompt = rendered(tokenizer, context, tools, add_generation_prompt=True)
        stop = tokenizer.tokenize(label)[-1]
        assert stop in tokenizer.get_added_vocab()
        sample += stop * name.startswith("glm")  # which ends no reply
        assert plain(sample).startswith(plain(before + label))
        rest = plain(sample).removeprefix(plain(before + label))
        assert not marks_of(rest)
        assert rest.strip() in ("", "<eos>") or plain(prompt).endswith(rest), rest
        assert marks_of(label) == marks_of(sample) & marks_of(messages[at])
        # The label starts where the prompt ends, or where the sample parts from it.
        after = [re.sub(r"\s|</?think>", "", MARK.split(text)[-1]) for text in (prompt, before)]
        squeezed = re.sub(r"\s|</?think>", "", label)
        if "add_generation_prompt" in tokenizer.chat_template:
            assert after[0].startswith(after[1])
            assert after[0] == after[1] or not squeezed.startswith(after[0][len(after[1]) :])
    assert seen == replies


@pytest.mark.parametrize("name", TEXT_NAMES)
def test_each_reply_is_labelled_once_as_its_sample_has_it(name):
    tokenizer, talks = tokenizer_for(source_of(name)), list(map(conversation, range(SEEDS)))
    roomy, continued = encoded(tokenizer, talks), 0
    for number, given in enumerate(talks):
        rows = [row for row in roomy if row["source_row"] == number]
        if not rows[0]["input_ids"]:
            text = rendered(tokenizer, given["messages"], given["tools"]) or ""
            needed = [
                marks_of(own.get("tool_calls") or own["content"])
                for own in given["messages"]
                if own["role"] != "system"
            ]
            assert given["tools"]
            assert not marks_of(text) >= {mark for own in needed for mark in own}
            continue
        check(tokenizer, name, given, rows)
        if number == 0:  # which has neither tools nor reasoning
            assert (len(rows) > 1) == bool(re.fullmatch(ENDS_THE_LAST_OTHERWISE, name))
        # Room for the longest step with its question, and for little more.
        first = next(labelled_runs(tokenizer, rows[0]))[0]
        limit = len(tokenizer.tokenize(first)) + (1100 if given["tools"] else 280)
        tight = encoded(tokenizer, [given], max_length=limit)
        assert max(len(row["input_ids"]) for row in tight) <= limit
        check(tokenizer, name, given, tight)
        continued += max(len(row["input_ids"]) for row in rows) > limit
    assert continued
