"""The shared readers, through the builders: other spellings of one file, limits, and damaged files."""

import csv
import gzip
import io
import json
import pickle
from pathlib import PurePosixPath
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from turnloom import InputError, TurnloomError
from turnloom._cache.provenance import Provenance
from turnloom._io.files import File
from turnloom.builders._readers import json_records

from .corpora import DAM_SPLIT, FIXTURES, focus, irc, json_lines, read, tarred, write, zipped

TALKS = [irc("one"), irc("two"), irc("three")]
PAIRS = [["sentence1", "sentence2", "label"], ['He said "no", twice', "a; b", "entailment"], ["c", "d", "entailment"]]
CANDIDATES = [["1", "a, b", "c", "d"], ["0", "e", "f"]]


@pytest.fixture
def rows(tmp_path):
    return lambda corpus, text, **options: read(corpus, write(tmp_path, {"data": text}) / "data", **options)


def tabs(table):
    return "".join("\t".join(row) + "\n" for row in table)


def saved(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(TALKS),
        json.dumps(TALKS, indent=2),
        json_lines(*(talk | {"data": []} for talk in TALKS)),
        "\n".join(json.dumps(talk, indent=2) for talk in TALKS),
        "".join("\ufeff" + json_lines(talk) for talk in TALKS),
        json_lines(*({key.upper().replace("_", " "): talk[key] for key in reversed(talk)} for talk in TALKS)),
        json_lines(*(talk | {"ctx_spk": [True, " 2"], "relation_at": [["1", 0.0]], "ans_spk": "３"} for talk in TALKS)),
    ],
    ids=["list", "pretty list", "extra key", "pretty objects", "joined files", "key names", "numbers"],
)
def test_other_spellings_of_json(rows, text):
    assert rows("ubuntu-irc", text) == rows("ubuntu-irc", json_lines(*TALKS))


@pytest.mark.parametrize(("corpus", "record"), [("ubuntu-irc", irc()), ("focus", focus())])
def test_a_json_line_cut_anywhere_costs_only_itself(rows, corpus, record):
    line = json.dumps(record)
    text = "".join(f"{line[:end]}\n{line}\n" for end in range(1, len(line)))
    assert len(rows(corpus, text, on_error="skip")) == len(line) - 1


def test_a_cut_json_list_is_never_skipped(rows):
    with pytest.raises(InputError, match=r"not valid JSON.*cut off"):
        rows("ubuntu-irc", json.dumps(TALKS)[:-30], on_error="skip")


def test_each_of_many_bad_lines_is_counted(tmp_path):
    bad = ["oops", '{"context": [', "[12:30] hello", '{"answer": "cut']
    write(tmp_path, {"train.json": "".join(f"{line}\n{json_lines(irc())}" for line in bad * 500)})
    found = turnloom.load_dataset("ubuntu-irc", data_dir=tmp_path, split="train", on_error="skip")
    assert (len(found), Provenance.of(found).counts()) == (2000, {"skipped:not valid JSON": 2000})
    assert [json.loads(entry)["line"] for entry in Provenance.of(found).skipped_records()] == list(range(1, 4000, 2))


@pytest.mark.parametrize(
    "text",
    [
        saved(PAIRS),
        saved(PAIRS, delimiter=";"),
        saved(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL),
        tabs([["My pairs", "", ""], ["", "", ""], *PAIRS]),
        tabs([["note", *reversed(row), "", ""] for row in PAIRS]),
        tabs([[" Sentence 1", "SENTENCE_2", "Label "], *PAIRS[1:]]),
        tabs([*PAIRS[:2], PAIRS[0], PAIRS[2]]),
        tabs(PAIRS).replace("entailment", " Entailment"),
    ],
    ids=["commas", "semicolons", "all quoted", "title", "columns", "header names", "joined files", "labels"],
)
def test_other_spellings_of_a_table(rows, text):
    assert rows("glue/rte", text) == rows("glue/rte", tabs(PAIRS))


@pytest.mark.parametrize(
    "text",
    [
        saved([CANDIDATES[0], [*CANDIDATES[1], ""]]),
        saved(CANDIDATES, delimiter="\t", quoting=csv.QUOTE_ALL),
        tabs([[*row, "", "", ""][:6] for row in CANDIDATES]),
        tabs([["Label", "context", "response"], *CANDIDATES]),
        *(tabs([[true, *CANDIDATES[0][1:]], CANDIDATES[1]]) for true in ("1.0", " 1", "TRUE", "１．０")),
    ],
    ids=["commas", "all quoted", "padded", "header", "float", "space", "word", "full width"],
)
def test_other_spellings_of_a_table_with_no_header(rows, text):
    assert rows("douban", text) == rows("douban", tabs(CANDIDATES))


@pytest.mark.parametrize("turn", ['say "hi"', "a\tb"])
def test_quoting_that_could_be_text_needs_the_option(rows, turn):
    text = saved([["1", turn, "c"], ["0", "d", "e"]], delimiter="\t")
    with pytest.raises(InputError, match=r"line 1: .*--quoting csv"):
        rows("douban", text)
    assert rows("douban", text, quoting="csv")[0]["utterances"] == [turn, "c"]
    assert rows("douban", text, quoting="none")[0]["utterances"][0].startswith('"')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (tabs([*PAIRS, ["a", "b"]]), "line 4: there are 2 cells for 3 columns"),
        (tabs([*PAIRS, ["a", "b", "entailment", "c"]]), "line 4: there are 4 cells"),
        (tabs([*PAIRS, ["a", "b", "1"]]), "line 4: label '1' is not one of entailment, not_entailment"),
        (tabs([*PAIRS, ["a", "b", "\x1b[2J"]]), r"label '\\x1b\[2J'"),
        (tabs([[*row, row[-1]] for row in PAIRS]), "has label twice"),
        (saved(PAIRS) + '"a,b,entailment\nc,d,entailment\n', "line 4: a quoted cell is not closed"),
        (tabs(PAIRS).encode("utf-16-le"), "--encoding utf-16-le"),
    ],
    ids=["short", "long", "number", "escape", "twice", "open quote", "utf-16"],
)
def test_table_faults(rows, text, words):
    with pytest.raises(InputError, match=words):
        rows("glue/rte", text)


@pytest.mark.parametrize(
    ("corpus", "start"), [("ubuntu-irc", '{"answer": "'), ("ubuntu-v1", "1\ta\t"), ("personachat", "1 a\t")]
)
def test_a_gigabyte_line_is_refused_before_its_end(rows, corpus, start):
    # Reading to the end would meet the damage there, and give another message.
    data = gzip.compress(start.encode()) + gzip.compress(b"a" * (1 << 20)) * 1024 + b"damage"
    with pytest.raises(InputError, match="line 1: a record is over the limit of 64 MiB"):
        rows(corpus, data, on_error="skip")


@pytest.mark.parametrize("opening", ["[", '{"data":', '{"a":'])
@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_json_is_refused(rows, opening, depth):
    with pytest.raises(InputError, match="limit of 100 levels"):
        rows("focus", opening * depth + "1" + ("]" if opening == "[" else "}") * depth, on_error="skip")


def test_the_limit_is_on_a_record_and_not_on_the_line_of_a_json_list(rows):
    dialogue = json.dumps(focus() | {"unused": "a" * (1 << 20)}).encode()
    data = gzip.compress(b'{"data": [') + gzip.compress(dialogue + b",") * 65 + gzip.compress(dialogue + b"]}")
    assert len(rows("focus", data)) == 66


def test_a_pickle_that_repeats_itself_is_no_trouble(rows):
    label = []
    for _ in range(80):
        label = [label, label]  # a few bytes in the file, and endless in print
    with pytest.raises(InputError, match="train row 1: label"):
        rows("dam-ids", pickle.dumps([DAM_SPLIT | {"y": [label, 0]}] * 3))


PIECES = [
    b'"',
    b"\n",
    b"\r",
    b"\t",
    b",",
    b":",
    b"[",
    b"]",
    b"{",
    b"}",
    b"\\",
    b"\xff",
    b"\0",
    b"-",
    b"1e999",
    b"null",
    b"",
]
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(PIECES)), max_size=4)


def damaged(data, edits):
    for place, length, piece in edits:
        at = int(place * len(data))
        data = data[:at] + piece + data[at + length :]
    return data


@pytest.mark.parametrize("corpus", ["ubuntu-irc", "focus", "douban", "ubuntu-v2", "glue", "personachat"])
@settings(max_examples=30)
@given(edits=EDITS, pack=st.sampled_from([None, zipped, tarred]), on_error=st.sampled_from(["stop", "skip"]))
def test_damage_ends_in_rows_or_in_our_errors(tmp_path, corpus, edits, pack, on_error):
    case = FIXTURES[corpus]
    name, data = (
        (case.name, case.data) if pack is None else ("a.zip" if pack is zipped else "a.tar", pack(case.files()))
    )
    path = write(tmp_path, {name: damaged(data, edits)}) / name
    try:
        outcome = read(case.corpus, path, on_error=on_error)
    except TurnloomError as error:
        outcome = str(error)
    assert name in outcome if isinstance(outcome, str) else all(None not in row.values() for row in outcome)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "data"]), inner),
    max_leaves=6,
)


@settings(max_examples=30)
@given(
    value=VALUES | st.binary() | st.builds(pow, st.just(10), st.just(5000)),
    key=st.sampled_from("ycr"),
    cut=st.integers(0, 40),
)
def test_any_pickle_ends_in_rows_or_in_our_errors(tmp_path, value, key, cut):
    data = pickle.dumps([DAM_SPLIT | {key: [value, DAM_SPLIT[key][1]]}] * 3)
    path = write(tmp_path, {"a.pkl": data}) / "a.pkl"
    assert read("dam-ids", path, on_error="skip")[-1]["word_ids"] == [[4, 5], [6], [9]]
    with pytest.raises(InputError, match="not a whole pickle"):
        read("dam-ids", write(tmp_path, {"a.pkl": data[: -1 - cut]}) / "a.pkl")


def walked(path, block):
    found, file = [], File(str(path), "data", PurePosixPath("data"))
    with mock.patch.object(json_records, "_BLOCK", block):
        try:
            for line, record, around in json_records.json_records(file, "utf-8", json_records.Search(["data"])):
                found.append(repr((line, record, around)))
        except InputError as error:
            found.append(str(error))
    return found


@settings(max_examples=120)
@given(values=st.lists(VALUES, max_size=3), indent=st.sampled_from([None, 1]), edits=EDITS, block=st.integers(1, 40))
def test_json_does_not_depend_on_where_blocks_end(tmp_path, values, indent, edits, block):
    text = "".join(json.dumps({"a": value, "b": 1.5e-7}, indent=indent) + "\n" for value in values)
    text += json.dumps({"data": values}, indent=indent)
    path = write(tmp_path, {"data": damaged(text.encode(), edits)}) / "data"
    assert walked(path, block) == walked(path, 1 << 20)
