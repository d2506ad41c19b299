"""Linking, cutting and splitting, which all chats share."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import turnloom
from turnloom._cache.provenance import Provenance
from turnloom._core.options import options_of
from turnloom.builders import MessagesBuilder
from turnloom.errors import SettingsError
from turnloom.processing import _RECIPES
from turnloom.processing.messages.trees import Trees

from .fixtures import TALK, as_csv, as_lines, assert_accounted_for, column, positions, read, stream, table, write


def around(parents, reply, limit):
    return Trees(np.array(parents), np.full(len(parents), -1)).around(np.array([reply]), limit).values.tolist()


def rows_of(tmp_path, talk, **options):
    return read("messages", write(tmp_path / "chat.jsonl", as_lines(table(talk))), **options)


@pytest.mark.parametrize(
    ("parents", "limit", "turns"),
    [
        ([-1, 0, 1, 2, 3], 3, [2, 3, 4]),
        ([-1, 0, 1, 1], 2, [1, 3]),
        ([-1, 0, 1, 1], 3, [1, 2, 3]),
        ([-1, 0, 1, 2, 2, 4], 4, [2, 3, 4, 5]),
        ([-1, 0, 0, 0, 0, 0], 4, [0, 3, 4, 5]),
        ([-1, 0, 1, 2, 0], 7, [0, 1, 2, 3, 4]),
        ([-1, 0, 0, 2, 3, 4], 4, [2, 3, 4, 5]),
    ],
)
def test_turns_around_the_last_reply(parents, limit, turns):
    assert around(parents, len(parents) - 1, limit) == turns


@given(st.lists(st.integers(0, 99), min_size=1, max_size=30), st.integers(2, 9))
def test_a_conversation_is_one_tree_and_as_full_as_can_be(draws, limit):
    parents = [-1] + [draw % (at + 1) for at, draw in enumerate(draws)]
    for reply in range(1, len(parents)):
        turns = around(parents, reply, limit)
        assert turns[-1] == reply
        assert len(turns) == min(limit, reply + 1)
        assert all(parents[at] in turns for at in turns[1:])
        if limit > 2 and parents[reply] in parents[:reply]:
            assert [parents[at] for at in turns].count(parents[reply]) > 1


def test_bad_links_are_dropped_and_counted(tmp_path):
    talk = [("a", "0", 1), ("b", "1", 0), ("a", "2", 2), ("b", "3", 99), ("c", "4", [0, 1, 5]), ("c", "5", 4)]
    rows, counts = rows_of(tmp_path, talk)
    assert [positions(row) for row in rows] == [[0, 1], [0, 1, 4], [0, 1, 4, 5]]
    assert rows[-1]["reply_to"] == [-1, 0, 1, 2]
    assert rows[-1]["addressees"] == [-1, 1, 2, 3]
    assert counts["changed:links to later messages dropped"] == 3
    assert counts["changed:links to missing messages dropped"] == counts["changed:extra parents dropped"] == 1


def test_a_message_with_no_text_keeps_the_links_through_it(tmp_path):
    rows, counts = rows_of(tmp_path, [("a", "show me", None), ("b", "", 0), ("a", "nice", 1), ("b", None, 2)])
    assert column(rows, "utterances") == [["show me", "[no text]", "nice"]]
    assert counts["changed:messages with no text kept for their replies"] == counts["skipped:no text"] == 1
    _, counts = rows_of(tmp_path, [("a", "show me", None), ("b", "", 0), ("a", "nice", 1)], max_turns=2)
    assert counts["skipped:too far above a reply with text"] == 1


def test_windows_break_at_pauses_and_leave_nobody_alone(tmp_path):
    minutes = [*range(8), 100, 200, 201]
    records = [{"id": at, "speaker": at % 3, "text": "hm", "time": 60 * time} for at, time in enumerate(minutes)]
    path = write(tmp_path / "chat.csv", as_csv(records))
    options = {"linked_only": False, "min_link_score": 1}
    rows, counts = read("messages", path, **options)
    assert [positions(row) for row in rows] == [[0, 1, 2, 3, 4, 5], [6, 7], [9, 10]]
    assert {parent for row in rows for parent in row["reply_to"]} == {-1}
    assert counts["skipped:no link and no neighbour"] == 1
    assert [len(row["speakers"]) for row in stream("messages", path, max_pause_minutes=95, **options)] == [7, 2, 2]


def test_threads_differ_across_files_and_ignore_the_folder(tmp_path):
    for name in ("a/x.csv", "a/test.csv", "b/c/x.csv", "b/c/test.csv"):
        write(tmp_path / name, as_csv(table([*TALK, ("kim", "hi", None), ("lee", "ho", 3)])))
    threads = column(stream("messages", tmp_path / "a"), "thread")
    assert list(Counter(threads).values()) == [2, 1, 2, 1]
    assert column(stream("messages", tmp_path / "b"), "thread") == threads


def many_threads(number):
    return table([(f"p{at % 3}", f"text {at}", at - 1 if at % 3 else None) for at in range(3 * number)])


def test_split_fractions_keep_threads_whole_and_count_once(tmp_path):
    def splits_of(threads):
        path = write(tmp_path / "chat.jsonl", as_lines(many_threads(threads)) + "{broken\n")
        splits = turnloom.load_dataset("messages", data_files=path, split_fractions="0.6,0.2,0.2", on_error="skip")
        texts = {name: {text for row in data["utterances"] for text in row} for name, data in splits.items()}
        return texts, sum((Provenance.of(data).counts() for data in splits.values()), Counter())

    texts, counts = splits_of(300)
    assert list(texts) == ["train", "validation", "test"]
    assert sum(map(len, texts.values())) == len(set.union(*texts.values())) == 900
    assert 450 < len(texts["train"]) < 630
    assert counts.pop("skipped:not valid JSON") == 1
    assert_accounted_for(counts)
    later, _ = splits_of(400)
    assert all(texts[name] < later[name] for name in texts)


def test_split_fractions_are_checked(tmp_path):
    path = write(tmp_path / "chat.csv", as_csv(table(TALK)))
    with pytest.raises(SettingsError, match="add up to 1"):
        stream("messages", path, split_fractions=(0.5, 0.2))
    with pytest.raises(SettingsError, match="a corpus with no splits"):
        turnloom.load_dataset("messages", data_files={"train": path, "test": path}, split_fractions=(0.5, 0.5))


def test_options_reach_the_manifest_and_card(tmp_path, cli, toy):
    path, out = write(tmp_path / "chat.csv", as_csv(many_threads(20))), tmp_path / "out"
    done = cli("build", "addressee", "--corpus", "messages", "--data", path, "-o", out, "--tokenizer", toy,
               "--split-fractions", "0.5,0.5", "--dedupe")  # fmt: skip
    assert done.status == 0, done.err
    manifest = json.loads((out / "manifest.json").read_text())
    assert list(manifest["splits"]) == ["train", "validation"]
    assert manifest["corpus"]["options"]["split_fractions"] == [0.5, 0.5]
    assert "| dedupe | true |" in (out / "README.md").read_text()


def test_no_option_has_the_name_of_a_recipe_setting():
    ours = {spec.name for spec in options_of(MessagesBuilder.BUILDER_CONFIG_CLASS)} - {
        "keep_columns",
        "on_error",
    }  # which serve both
    assert ours.isdisjoint(spec.name for recipe in _RECIPES.values() for spec in options_of(recipe))


@pytest.mark.parametrize(("corpus", "shape"), [("messages", "star"), ("convokit", "chain")])
def test_a_long_thread(tmp_path, corpus, shape):
    size = 5_000
    talk = table([(f"p{at}", "yes", None if not at else 0 if shape == "star" else at - 1) for at in range(size)])
    rows, _ = read(corpus, write(tmp_path / "chat.jsonl", as_lines(talk if shape == "star" else talk[::-1])))
    assert len(rows) == size - 1
    assert rows[-1]["reply_to"] == ([-1, 0, 0, 0, 0, 0, 0] if shape == "star" else [-1, 0, 1, 2, 3, 4, 5])
    assert len(set(column(rows, "thread"))) == 1


@pytest.mark.parametrize("step", [0, 1])
def test_a_thread_of_100_000_is_cut_to_the_end(step):
    parents = [-1] + [step * at for at in range(99_999)]
    assert around(parents, 99_999, 3) == [step * 99_997, 99_998, 99_999]
