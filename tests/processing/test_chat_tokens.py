"""Tokenizing word by word gives what tokenizing the whole text does."""

import json

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from support import CHAT_TOKENIZER
from turnloom.processing.chat.template import Draft
from turnloom.processing.chat.tokens import ChatTokens
from turnloom.processing.toolkit.tokenizing.loading import load_tokenizer
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer
from turnloom.processing.toolkit.tokenizing.words import _WORD_PATTERNS, chat_rule

PIECES = [*" \n\r\t\xa0\u2028\x85\x04", "  ", "\n\n", "a", "the", "'s", "12", "3456", ".", "e\u0301", "é", "٣"]
PIECES += ["<|im_end|>", "<|im_start|>", "<think>", "<|im"]
texts = st.lists(st.one_of(st.sampled_from(PIECES), st.text(max_size=3)), max_size=25).map("".join)


def with_steps(*steps, normalizer=None):
    definition = json.loads(load_tokenizer(CHAT_TOKENIZER, False).backend.to_str())
    if steps:
        definition |= {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "normalizer": normalizer}
    backend = tokenizers.Tokenizer.from_str(json.dumps(definition))
    backend.add_tokens(["<think>"])
    return backend


def bytes_step(use_regex, add_prefix_space=False):
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}


def split(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


PIPELINES = {
    "smollm2": with_steps,
    "gpt-2": lambda: with_steps(bytes_step(True)),
    "llama 3": lambda: with_steps(split(_WORD_PATTERNS[0]), bytes_step(False)),
    "qwen 2": lambda: with_steps(split(_WORD_PATTERNS[1]), bytes_step(False), normalizer={"type": "NFC"}),
}


@pytest.fixture(scope="module", params=PIPELINES)
def tokens(request):
    return ChatTokens(Tokenizer(request.param, PIPELINES[request.param](), {}))


@settings(max_examples=200)
@given(st.lists(st.tuples(texts, texts, texts), min_size=1, max_size=4))
def test_the_quick_path_is_exact(tokens, talks):
    assert tokens._memo is not None
    drafts = [Draft(a + b + c, [(len(a), len(a + b))] * bool(b)) for a, b, c in talks]
    quick = tokens.encode(drafts)
    whole = tokens._by_offsets(drafts, quick.origins)
    assert quick.ids.to_lists() == whole.ids.to_lists()
    assert quick.labels(drafts).to_lists() == whole.labels(drafts).to_lists()


def test_the_patterns_are_those_of_transformers():
    from transformers.convert_slow_tokenizer import TikTokenConverter
    from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

    assert [TikTokenConverter().pattern, PRETOKENIZE_REGEX] == _WORD_PATTERNS


def test_other_pipelines_are_tokenized_whole():
    assert chat_rule(with_steps(bytes_step(True, add_prefix_space=True))) is None
    assert chat_rule(with_steps(split(r"\w+ \w+"), bytes_step(False))) is None
    assert chat_rule(with_steps(bytes_step(True), normalizer={"type": "Lowercase"})) is None
    for token in ("two words", tokenizers.AddedToken("<x>", rstrip=True)):
        backend = with_steps()
        backend.add_tokens([token])
        assert chat_rule(backend) is None
