"""Helpers that many tests share."""

import contextlib
import functools
import http.server
import itertools
import json
import os
import re
import shlex
import string
import subprocess
import sys
import threading
from pathlib import Path

import datasets
import numpy as np

import turnloom
from turnloom._core.columns import padded
from turnloom._output.manifest import Output
from turnloom._samples import sample_folder

ROOT = Path(__file__).parents[1]
TOY_VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", "sep", ".", "##s", *string.ascii_lowercase]
CHAT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sample(corpus, **arguments):
    usual = {"split": "train"} | (turnloom.Parent.corpus_options if corpus == turnloom.Parent.default_corpus else {})
    return turnloom.load_dataset(corpus, data_dir=sample_folder(corpus), **usual | arguments)


def talk(utterances, speakers, reply_to=None):
    """A dialogue row. Each turn addresses whoever said its parent, which by default is the turn before."""
    reply_to = list(range(-1, len(speakers) - 1)) if reply_to is None else reply_to
    addressees = [speakers[parent] if parent >= 0 else -1 for parent in reply_to]
    return {"utterances": utterances, "speakers": speakers, "addressees": addressees, "reply_to": reply_to}


def rows_of(*rows):
    return datasets.Dataset.from_list(list(rows))


def numbered_talks(numbers):
    """Branching conversations of many lengths, whose first and last turns spell their numbers in the toy vocabulary."""

    def numbered(number):
        name = f"{chr(97 + number // 26)} {chr(97 + number % 26)}"
        turns = [name, "c " * (1 + number * 7 % 11), f"{name} " + "d " * (number * 5 % 7)]
        return talk(turns, [1, 2, 3], [-1, 0, 0])

    return rows_of(*map(numbered, numbers))


def number_in(ids, at=1):
    """The number that `numbered_talks` spelled at this place of a row."""
    return (int(ids[at]) - 10) * 26 + int(ids[at + 1]) - 10


def unpadded(batches):
    """Each batch as a list of rows. Without the padding that ends their lists, they do not depend on its width."""

    def trimmed(name, values):
        pads = {-100} if name == "labels" else {0, 2}  # 2 pads the chat tokenizer's ids
        while isinstance(values, list) and values and not isinstance(values[-1], list) and values[-1] in pads:
            values.pop()
        return values

    # The square mask of packed rows follows from their position_ids.
    columns = ({name: rows.tolist() for name, rows in batch.items() if rows.ndim < 4} for batch in batches)
    return [
        [dict(zip(batch, map(trimmed, batch, row), strict=True)) for row in zip(*batch.values(), strict=True)]
        for batch in columns
    ]


def ranks_of(open_stream, global_size, world_size, **options):
    size = global_size // world_size
    return [open_stream(batch_size=size, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def global_batches(ranks, state=None, steps=None):
    """What these ranks' streams give together in one pass, and their state after it."""
    for batches in ranks if state else ():
        batches.load_state_dict(json.loads(json.dumps(state)))
    by_rank = [unpadded(itertools.islice(batches, steps)) for batches in ranks]
    states = [batches.state_dict() for batches in ranks]
    assert states == states[:1] * len(ranks)
    return [[row for own in step for row in own] for step in zip(*by_rank, strict=True)], states[0]


def read_output(folder, split=None):
    """One split of an output in any format, as padded arrays."""
    output = Output.at(folder)
    split = output.choose_split(split)
    layout = output.formats[split]
    batches = [batch for shard in output.shards(split) for batch in output.read(split, shard)]
    arrays = [padded(layout.stored_columns(), batch, layout.widths) for batch in batches]
    return {name: np.concatenate([batch[name] for batch in arrays]) for name in arrays[0]}


def assert_same_arrays(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(np.asarray(found[name]), np.asarray(expected[name]), err_msg=name)


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def objects(fs, prefix):
    """`files_of` for any file system."""
    return {path.removeprefix(f"{prefix}/"): fs.cat_file(path) for path in fs.find(prefix)}


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def run_python(*args, **options):
    """Runs this interpreter, and fails with its output unless it succeeds."""
    done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@contextlib.contextmanager
def serving(handler, port=0):
    """An HTTP server on 127.0.0.1. Yields its address."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serving_folder(folder, requests=None):
    """Serves files, and adds each request's method and path to `requests`."""

    class Files(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            if requests is not None:
                requests.append((self.command, self.path))

    return serving(functools.partial(Files, directory=folder))


def run_examples(page, cli, replacements=(), between=("", None)):
    """Runs a page's Python blocks and `turnloom` commands in order, in a current folder that has only the samples."""
    text, namespace = (ROOT / page).read_text(encoding="utf-8"), {"__name__": "__main__"}
    text = text[text.index(between[0]) : between[1] and text.index(between[1])]
    for old, new in replacements:
        text = text.replace(old, new)
    assert cli("samples").status == 0
    for language, code in re.findall(r"^```(python|sh|yaml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if file := re.match(r"# (\w+\.(?:py|yaml))\n", code):  # a job, or a part of a module that later blocks import
            with open(file[1], "a", encoding="utf-8") as module:
                module.write(code)
            sys.modules.pop(Path(file[1]).stem, None)  # an earlier command may have imported its first parts
        elif language == "python":
            exec(compile(code, page, "exec"), namespace)
        elif language == "sh":
            if folder := re.match(r"cd (\S+)\n", code):
                os.chdir(folder[1])
            for command in re.findall(r"(?:^|bin/)turnloom (.*)", code, re.MULTILINE):
                done = cli(*shlex.split(command, comments=True))
                assert done.status == 0, done.err
