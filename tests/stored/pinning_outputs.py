"""An output of every recipe, and states over files: `python -m stored.pinning_outputs FOLDER`, run in `tests`.

The settings are those of the release that wrote format 1. One that the installed release lacks is left out, as a user
who upgrades would leave it out.
"""

import dataclasses
import inspect
import json
import os
import sys
import tempfile
from pathlib import Path

import datasets

import turnloom

from . import pinning

NAME = "file-states.json"
_DATED = "{{ strftime_now('%d %B') | lower }} " + pinning._TEMPLATE
_PACKED = {"packing": True, "max_length": 50}
# A recipe, its further settings, and a format.
OUTPUTS = {
    "mpc-bert": ("mpc-bert", {"dupe_factor": 1}, "tfrecord"),
    "mpc-bert-switches": ("mpc-bert", {"dupe_factor": 1, "hide_snd_speakers": True, "all_iss_labels": True}, "arrow"),
    "addressee": ("addressee", {"graph": True}, "parquet"),
    "speaker": ("speaker", {}, "torch"),
    "cross-encoder": ("cross-encoder", {"style": "transformers"}, "parquet"),
    "ioi-switches": ("ioi", {"unknown_id": 1, "max_utterance_len": 4}, "tfrecord"),
    "dam": ("dam", {"max_turn_len": 4}, "parquet"),
    "glue": ("glue", {}, "parquet"),
    "focus-gpt2": ("focus-gpt2", {}, "parquet"),
    "focus-gpt2-switches": ("focus-gpt2", {"generation": True, "stock_prompt": True}, "arrow"),
    "focus-bart-switches": ("focus-bart", {"aligned_labels": True, "whole_reply": True}, "parquet"),
    "chat-packed": ("chat", _PACKED, "parquet"),
    "chat-messages": ("chat", {"style": "messages", "tokenizer": None}, "parquet"),
}
# A corpus, its file and options, a recipe and its further settings.
FILES = {
    "whatsapp": ("whatsapp", "chat.txt", {}, "chat", {}),
    "whatsapp assistant": ("whatsapp", "chat.txt", {"assistant": "Ola"}, "chat", _PACKED),
    "dated template": ("whatsapp", "chat.txt", {}, "chat", {"chat_template": _DATED, **_PACKED}),
    "table with an address": ("messages", "chat.csv", {}, "cross-encoder", {}),
    "scrubbed table": ("messages", "chat.csv", {"scrub": True}, "addressee", {}),
    "conversations": ("conversations", "talks.jsonl", {}, "chat", {}),
    "ubuntu-v2 words": ("ubuntu-v2", "train.csv", {}, "ioi", {"unknown_id": 1}),
    "ubuntu-v2 tokens": ("ubuntu-v2", "train.csv", {}, "chat", _PACKED),
}
LONG_ROWS = 4200  # more than a stream of format 1 shuffled at a time


def write_files(folder):
    """Model-written."""
    said = [pinning._text(number, 2 + number % 3) for number in range(60)]
    lines = (f"13.03.24, 09:{at:02} - {('Ola', 'Kim')[at % 2]}: {text}\n" for at, text in enumerate(said))
    (folder / "chat.txt").write_text("".join(lines))
    table = [f"{at},{'uvw'[at % 3]}{at % 3},{said[at]},{at - 1 if at % 4 else ''}" for at in range(24)]
    (folder / "chat.csv").write_text("\n".join(["id,user,text,reply_to", *table, "24,u0,a b@example.org,23"]))
    talks = ([{"role": "user", "content": f"{text} / é"}, {"role": "assistant", "content": text}] for text in said[:12])
    (folder / "talks.jsonl").write_text("".join(json.dumps({"messages": talk}) + "\n" for talk in talks))
    pairs = (f"{text} __eou__ a __eou__ __eot__ ,{said[at + 1]} __eou__,1" for at, text in enumerate(said[:24]))
    (folder / "train.csv").write_text("\n".join(["Context,Utterance,Label", *pairs]))


def recipe_of(name, settings):
    recipe = pinning.cases()[name][0]
    known = inspect.signature(type(recipe)).parameters
    return dataclasses.replace(recipe, **{key: value for key, value in settings.items() if key in known})


def rows_of(name, number):
    return datasets.Dataset.from_list(list(map(pinning.cases()[name][1], range(number))))


def stream_of_file(case, kind, folder):
    corpus, file, options, name, settings = FILES[case]
    known = inspect.signature(turnloom.builders.MessagesBuilder.BUILDER_CONFIG_CLASS).parameters
    options = {key: value for key, value in options.items() if key in known}
    rows = turnloom.load_dataset(corpus, data_files=folder / file, split="train", streaming=kind == "raw", **options)
    return turnloom.stream(rows, recipe_of(name, settings), batch_size=1)


def _write_outputs(outputs):
    for case, (name, settings, format) in OUTPUTS.items():
        turnloom.build(rows_of(name, 3), recipe_of(name, settings), outputs / case, format)
    table = turnloom.load_dataset("messages", data_files="chat.csv", scrub=True)
    both = turnloom.mix({"table": table, "chat": turnloom.load_dataset("whatsapp", data_files="chat.txt")})
    turnloom.build(both, recipe_of("speaker", {}), outputs / "mixture", "tfrecord", compression="gzip", num_shards=2)
    turnloom.build(table, recipe_of("speaker", {}), outputs / "table")
    numbers = datasets.Dataset.from_dict({"sentence": [""] * LONG_ROWS, "label": range(LONG_ROWS)})
    turnloom.build(numbers, recipe_of("glue", {"max_seq_length": 5}), outputs / "long")


def _pinned_output(folder, **options):
    return pinning.pinned(turnloom.stream(folder, **{"batch_size": 1} | options))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_files(Path())
        _write_outputs(target / "outputs")
        tensors = sorted({path.name for path in (target / "outputs").iterdir()} - {"chat-messages"})
        states = {
            "files": {
                case: {kind: pinning.pinned(stream_of_file(case, kind, Path())) for kind in pinning.KINDS}
                for case in FILES
            },
            "switches": {
                case: pinning.pinned(turnloom.stream(rows_of(name, 3), recipe_of(name, settings), batch_size=1))
                for case, (name, settings, _) in OUTPUTS.items()
                if case.endswith("switches")
            },
            "outputs": {case: _pinned_output(target / "outputs" / case) for case in tensors},
            "unshuffled": _pinned_output(target / "outputs/long", batch_size=4150, shuffle=False),
        }
    with (target / NAME).open("x") as file:
        json.dump(states, file, indent=1)
