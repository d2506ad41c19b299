"""Any file is read as its own corpus or refused with a remedy, and damage ends in rows or in turnloom's errors."""

import contextlib
import json
import random
import re
import shlex

import pytest

import turnloom
from turnloom._catalog.recognizing import corpus_of, files_at

from ..corpora import FIXTURES, json_lines, write
from ..test_commands import RECIPES
from .test_conversation_layouts import AFTER_HISTORY, ONE_ANSWER, WITH_A_CALL
from .test_exports_and_logs import TREE, nested
from .test_research_corpora import FILES

ODD_VALUES = [None, True, -1, 0.5, 1e99, "", "[", "\ud800", "user", [], [[]], [None], ["a"], [{}], {}, {"a": {}}]
NEW_CORPORA = "irc wizard-of-wikipedia topical-chat msc multiwoz dailydialog empathetic-dialogues assistant-export"
LAYOUTS = [*ONE_ANSWER.values(), *AFTER_HISTORY.values(), *WITH_A_CALL.values()]
SEEDS = {
    **{name: (name, {FIXTURES[name].name: FIXTURES[name].text}) for name in NEW_CORPORA.split()},
    **FILES,
    **{f"layout {at}": ("conversations", {"a.jsonl": json_lines(record)}) for at, record in enumerate(LAYOUTS)},
    "flat tree": ("messages", {"a.jsonl": json_lines(*TREE)}),
    "nested tree": ("messages", {"a.jsonl": json_lines({"prompt": nested("q")})}),
}


@pytest.mark.parametrize("recipe", ["chat", "own"])
@pytest.mark.parametrize("name", FIXTURES)
def test_a_fixture_is_read_as_its_corpus_or_refused_with_a_remedy_that_works(name, recipe, cli, toy, tmp_path):
    case, recipe = FIXTURES[name], RECIPES.get(name, "addressee") if recipe == "own" else recipe
    flags = {"chat": ["--style", "messages"], "addressee": ["--tokenizer", toy]}.get(recipe, [])
    command = ["build", recipe, "--data", case.write(tmp_path / "in"), "-o", tmp_path / "out", *flags]
    done = cli(*command)
    if remedy := re.search(r"as in (--corpus [\w/-]+)", done.err):
        assert (done.status, name in done.err) == (2, True)
        done = cli(*command, *shlex.split(remedy[1]))
    if recipe == "chat" and name in ("glue", "xnli"):  # which hold no dialogue
        assert (done.status, "utterances" in done.err) == (2, True), done.err
        return
    assert done.status == 0, done.err
    found = json.loads((tmp_path / "out/manifest.json").read_text())["corpus"]["name"].partition("/")[0]
    assert found == name or {found, name} <= {"ubuntu-v1", "douban", "ecommerce"}  # which share one format


def with_an_odd_value(value, draws):
    if not isinstance(value, list | dict) or not value or draws.random() < 0.15:
        return draws.choice(ODD_VALUES)
    changed = value.copy()
    key = draws.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = with_an_odd_value(value[key], draws)
    if draws.random() < 0.1:
        del changed[key]
    return changed


def damaged(text, draws):
    if draws.random() < 0.8:
        with contextlib.suppress(ValueError):
            return json.dumps(with_an_odd_value(json.loads(text), draws))
        with contextlib.suppress(ValueError):
            records = list(map(json.loads, text.splitlines()))
            at = draws.randrange(len(records))
            records[at] = with_an_odd_value(records[at], draws)
            return "\n".join(map(json.dumps, records))
    at = draws.randrange(len(text))
    return text[:at] + draws.choice(["", ",", '"', "\n", "\t", "99", "}", "\0"]) + text[at + draws.randrange(9) :]


def fuzz(corpus, files, folder, seeds):
    """Any other exception goes to the caller."""
    for seed in seeds:
        draws = random.Random(seed)
        name = draws.choice(list(files))
        write(folder, files | {name: damaged(files[name], draws)})
        with contextlib.suppress(turnloom.TurnloomError):
            corpus_of(files_at([str(folder)]), "utf-8")
        with contextlib.suppress(turnloom.TurnloomError):
            splits = turnloom.load_dataset(corpus, data_dir=folder, streaming=True)
            for row in (row for rows in splits.values() for row in rows):
                assert len(row["utterances"]) == len(row["speakers"]) > 0, seed


@pytest.mark.parametrize(("corpus", "files"), SEEDS.values(), ids=SEEDS)
def test_damage_ends_in_rows_or_in_turnlooms_errors(corpus, files, tmp_path):
    fuzz(corpus, files, tmp_path, range(12))


def test_a_table_of_time_speaker_and_text_is_not_weechats_log(tmp_path):
    lines = "2024-03-14 09:00\tkim\ttea?\n2024-03-14 09:01\tlee\tyes\n2024-03-14 09:02\tkim\tgood\n"
    for corpus, text in {"irc": lines, "messages": f"time\tspeaker\ttext\n{lines}"}.items():
        (tmp_path / corpus).write_text(text)
        assert corpus_of(files_at([str(tmp_path / corpus)]), "utf-8") == corpus
