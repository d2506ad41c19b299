import pickle

import datasets
import numpy as np
import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from support import sample
from turnloom.processing._shared.vocabulary import Vocabulary
from turnloom.processing.toolkit.tokenizing.loading import load_tokenizer
from turnloom.processing.toolkit.tokenizing.words import word_rule

AWKWARD = [
    " ",
    "  ",
    "\t",
    "\n",
    "\xa0",
    "\u3000",
    "\x85",
    "\x1c",
    "\x00",
    "\u0301",
    "Σ",
    "İ",
    "中",
    "'s",
    "a",
    "1",
    ".",
]
TEXTS = st.lists(st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=12).map("".join), max_size=8)


def encode(tokenizer, texts):
    return tokenizer.encode(pa.array(texts, pa.string())).to_arrow().to_pylist()


@pytest.fixture(
    scope="module",
    params=[
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-cased",
        "openai-community/gpt2",
        "facebook/bart-base",
    ],
)
def by_word(request):
    tokenizer = load_tokenizer(request.param, True)
    assert word_rule(tokenizer.backend)
    return tokenizer


@settings(max_examples=150)
@given(texts=TEXTS)
def test_word_by_word_equals_the_library_on_any_unicode(by_word, texts):
    assert encode(by_word, texts) == [by_word.backend.encode(text, add_special_tokens=False).ids for text in texts]


def test_other_pipelines_go_through_the_library(toy):
    backend = load_tokenizer(toy, True).backend
    backend.add_tokens(["a b"])
    tokenizer = load_tokenizer(backend, True)
    assert word_rule(tokenizer.backend) is None
    assert encode(tokenizer, ["c a b"]) == [[12, 36]]
    prefixed = tokenizers.Tokenizer(tokenizers.models.BPE())
    prefixed.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    assert word_rule(prefixed) is None


def test_special_tokens_in_a_text_stay_text(toy):
    tokenizer = load_tokenizer(toy, True)
    assert encode(tokenizer, ["a [SEP] b"]) == [[10, 5, 7, 6, 11]]
    assert encode(pickle.loads(pickle.dumps(tokenizer)), ["[SEP]"]) == [[5, 7, 6]]
    # As in XLM-R, the model itself has the special token as its best piece.
    unigram = tokenizers.Tokenizer(tokenizers.models.Unigram([("<unk>", 0), ("<s>", 0), *((c, -5) for c in "<s>")], 0))
    unigram.add_special_tokens(["<unk>", "<s>"])
    assert encode(load_tokenizer(unigram, True), ["s<s>"]) == [[3, 2, 3, 4]]


def test_every_way_to_name_a_tokenizer_gives_the_same_rows_and_changes_no_object(tmp_path):
    from transformers import AutoTokenizer

    theirs = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    theirs.save_pretrained(tmp_path)
    theirs.backend_tokenizer.enable_truncation(3)
    before = theirs.backend_tokenizer.to_str()
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/vocab.txt").write_text("\n".join(sorted(theirs.vocab, key=theirs.vocab.get)), encoding="utf-8")
    ways = [theirs, tmp_path, tmp_path / "tokenizer.json", tmp_path / "bare", str(tmp_path / "bare/vocab.txt")]
    pairs = sample("glue/mrpc")
    expected = turnloom.prepare(pairs, turnloom.Glue()).to_dict()
    for way in ways:
        assert turnloom.prepare(pairs, turnloom.Glue(tokenizer=way)).to_dict() == expected
    assert theirs.backend_tokenizer.to_str() == before
    assert not theirs.backend_tokenizer.encode_special_tokens


def test_a_bare_vocabulary_takes_its_casing_from_the_option(toy):
    assert encode(load_tokenizer(toy, True), ["A"]) == [[10]]
    assert encode(load_tokenizer(toy, False), ["A"]) == [[1]]


@pytest.mark.parametrize("name", ["missing/vocab.txt", "empty", "wrong.txt", "wrong.json", "not a name!"])
def test_a_tokenizer_that_cannot_be_loaded_says_how_to_pass_a_local_one(name, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for wrong in ("wrong.txt", "wrong.json"):
        (tmp_path / wrong).write_text("{}")
    done = cli("build", "mpc-bert", "--sample", "--tokenizer", name, "-o", "out")
    assert done.status == 2
    assert "a folder, a vocab.txt or a tokenizer.json" in done.err


def test_a_tokenizer_without_the_needed_tokens_is_refused():
    with pytest.raises(turnloom.TokenizerError, match=r"has no \w+ token"):
        turnloom.prepare(sample("ubuntu-irc"), turnloom.MpcBert(tokenizer="openai-community/gpt2"))


WORDS = st.text("ab\0é", min_size=1, max_size=16)
SPACES = [letter for letter in map(chr, range(0x3001)) if letter.isspace()]


@given(st.lists(WORDS), st.lists(st.lists(WORDS | st.sampled_from(SPACES) | st.just(" ")).map("".join)))
def test_words_are_split_and_looked_up_as_python_does(known, texts):
    vocabulary = Vocabulary([*known, *" ".join(texts).split()[::2]])
    expected = [[vocabulary.ids.get(word, 0) for word in text.split()] for text in texts]
    assert vocabulary.encode(pa.array(texts, pa.large_string()), np.arange(len(texts))).to_lists() == expected


@pytest.mark.parametrize("size", [(1 << 16) - 2, (1 << 16) - 1])
def test_the_last_word_keeps_its_id_where_the_cache_changes_its_type(size):
    words = [f"word number {number}".replace(" ", "_") for number in range(size)]
    talks = datasets.Dataset.from_dict({"utterances": [[words[0], words[-1]]], "group": [0]})
    [row] = turnloom.prepare(talks, turnloom.Dam(vocabulary=words))
    assert (row["turns"][0][0], row["response"][0]) == (2, size + 1)
