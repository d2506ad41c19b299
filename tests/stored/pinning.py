"""The streams whose states are pinned, with public names alone so that any release can run this file.

    python tests/stored/pinning.py FOLDER

writes FOLDER/recipe-states.json with the installed turnloom. Do that once, for a new format version.
"""

import dataclasses
import hashlib
import itertools
import json
import string
import sys
from pathlib import Path

import datasets
import tokenizers
from transformers import PreTrainedTokenizerFast

import turnloom

NAME = "recipe-states.json"
KINDS = ("cached", "raw")
_TEMPLATE = "{% for message in messages %}{{ message.role[0] }} {{ message.content }} </s> {% endfor %}"


def _tokenizer():
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<s>", "</s>"]
    vocabulary = {token: number for number, token in enumerate([*special, *string.ascii_lowercase])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(special)
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=_TEMPLATE)


def _text(number, words):
    return " ".join(string.ascii_lowercase[(number * 7 + word * word) % 26] for word in range(words))


def _talk(number):
    """Long enough to be cut at random."""
    return {
        "utterances": [_text(number + turn, 2 + (number + turn) % 5) for turn in range(5)],
        "speakers": [1, 2, 3, 2, 1],
        "addressees": [-1, 1, 1, 1, 2],
        "reply_to": [-1, 0, 0, 0, 1],
        "thread": number // 2,
    }


def _candidate(number):
    return {"utterances": [_text(number // 2, 3), _text(number, 4)], "label": number % 2, "group": number // 2}


def _pair(number):
    return {"sentence1": _text(number, 3), "sentence2": _text(number + 1, 1 + number % 4), "label": number % 2}


def _dialogue(number):
    said, known = [_text(number + turn, 1 + turn) for turn in range(4)], [_text(number + at, 3) for at in range(6)]
    return {
        "id": str(number),
        "persona": known[:2],
        "histories": [said[:2], said],
        "persona_candidates": [known[:5]] * 2,
        "persona_grounding": [[1, 0, 0, 0, 1]] * 2,
        "knowledge": known,
        "knowledge_candidates": [known[:3]] * 2,
        "knowledge_answer_index": [0, 2],
    }


def cases():
    """For each name, a recipe and what makes its rows."""
    tokens = {"tokenizer": _tokenizer()}
    short, words = {**tokens, "max_seq_length": 20}, {"vocabulary": list("abcdefghijklm")}
    return {
        "mpc-bert": (turnloom.MpcBert(**short), _talk),
        "addressee": (turnloom.Addressee(**short), _talk),
        "speaker": (turnloom.Speaker(**short), _talk),
        "cross-encoder": (turnloom.CrossEncoder(**short, negatives=2), _talk),
        "ioi": (turnloom.Ioi(**words), _candidate),
        "dam": (turnloom.Dam(**words), _candidate),
        "glue": (turnloom.Glue(**short), _pair),
        "focus-gpt2": (turnloom.FocusGpt2(**tokens), _dialogue),
        "focus-bart": (turnloom.FocusBart(**tokens), _dialogue),
        "chat": (turnloom.Chat(**tokens), _talk),
    }


def as_in_format_1(recipe):
    """With the papers' quirks, which were then the default."""
    return dataclasses.replace(recipe, original=True) if hasattr(recipe, "original") else recipe


def open_stream(name, kind, adjusted=as_in_format_1):
    recipe, make_row = cases()[name]
    recipe = adjusted(recipe)
    rows = datasets.Dataset.from_list([make_row(number) for number in range(12)])
    return turnloom.stream(rows if kind == "cached" else rows.to_iterable_dataset(2), recipe, batch_size=4)


def column_hashes(batches):
    """Of the next two batches. One for each column, so that a later release may add columns."""
    taken = list(itertools.islice(batches, 2))
    return {
        name: hashlib.sha256(repr([batch[name].tolist() for batch in taken]).encode()).hexdigest()[:12]
        for name in taken[0]
    }


def pinned(stream):
    stream.set_epoch(1)
    batches = iter(stream)
    next(batches)
    return {"state": stream.state_dict(), "next": column_hashes(batches)}


if __name__ == "__main__":
    states = {name: {kind: pinned(open_stream(name, kind)) for kind in KINDS} for name in cases()}
    with (Path(sys.argv[1]) / NAME).open("x") as file:
        json.dump(states, file, indent=1)
