"""A chat that is saved again gives the same rows, and a damaged one gives rows or one of turnloom's errors."""

import contextlib
import csv
import json
import os
import random
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnloom._cache.reports import Tally
from turnloom._core.arrow import whole_runs
from turnloom._io.files import File, plain_path
from turnloom.builders import _CORPORA
from turnloom.builders._readers.reader import FileGroup
from turnloom.errors import TurnloomError
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.pipeline import Cutter

from .fixtures import TALK, as_csv, as_lines, assert_accounted_for, records, table, without_source, write
from .test_exports import meta_message
from .test_reddit import COMMENTS
from .test_whatsapp import ANDROID, IPHONE

START = datetime(2024, 3, 13, 22, 30, tzinfo=UTC)
DATES = [
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%y, %H:%M"),
    *("%Y%m%d%H%M%S", "%d-%b-%y %I:%M %p", "%B %d, %Y at %I:%M %p", "%a %b %d %H:%M:%S %z %Y", "%Y年%m月%d日 %H:%M"),
    *("%a, %d %b %Y %H:%M:%S GMT", "%I:%M %p · %b %d, %Y"),
]
HEADERS = ["%d/%m/%Y, %H:%M - ", "%m/%d/%y, %I:%M\u202f%p - ", "[%d.%m.%y, %H:%M:%S] ", "[%Y-%m-%d, %I:%M:%S %p] "]

texts = st.text("ab ,;|\"'é:", min_size=1, max_size=8).map(lambda text: f"x{text}y")
talks = st.lists(
    st.tuples(st.sampled_from(["Ola", "Pia", "Zoë"]), texts, st.integers(-3, 3), st.sampled_from([1, 5, 50, 900])),
    min_size=2,
    max_size=12,
)
line_ends = st.sampled_from(["\n", "\r\n", "\r", "\n\n"])


@pytest.fixture(scope="module")
def rows_of(tmp_path_factory):
    """Reads and cuts as `load_dataset` does, without making a builder for each file."""
    folder, builders = tmp_path_factory.mktemp("saved"), {}

    def run(corpus, content, name="chat", on_error="stop"):
        path, tally = write(folder / name, content), Tally()
        if (corpus, on_error) not in builders:
            builders[corpus, on_error] = _CORPORA[corpus](data_files=path, streaming=True, on_error=on_error)
        builder = builders[corpus, on_error]
        group = FileGroup([File(str(path), name, plain_path(name))], "train", builder.config, tally, {})
        chats = whole_runs(builder._record_tables(group), "chat")
        tables = Cutter(CutOptions(), "train", builder._is_private, None).tables(chats, tally.counts)
        rows = [row for table in tables for row in table.drop_columns("time").to_pylist()]
        if on_error == "stop":
            assert_accounted_for(tally.counts)
        return without_source(rows)

    return run


def timed(talk):
    time = START
    for at, (who, text, back, minutes) in enumerate(talk):
        yield at, who, text, at - back if 0 < back <= at else None, time
        time += timedelta(minutes=minutes)


@settings(max_examples=50)
@given(
    talks,
    st.sampled_from(DATES),
    st.sampled_from(",;|\t"),
    line_ends,
    st.sampled_from([str.upper, str.title]),
    st.randoms(),
)
def test_a_table_saved_again(rows_of, talk, date, separator, end, case, rng):
    def rows(spell):
        return [
            {"id": at, "speaker": who, "text": text, "reply_to": to, "timestamp": spell(time)}
            for at, who, text, to, time in timed(talk)
        ]

    names = rng.sample(list(rows(str)[0]), 5)
    other = [{case(name): row[name] for name in names} for row in rows(lambda time: time.strftime(date))]
    text = as_csv(other[:: rng.choice([1, -1])], delimiter=separator, quoting=csv.QUOTE_ALL)
    text = rng.choice(["", "Our chat\n", f"Our chat{separator * 4}\n{separator * 4}\n"]) + text
    assert rows_of("messages", text.replace("\n", end)) == rows_of("messages", as_lines(rows(datetime.timestamp)))


@settings(max_examples=50)
@given(talks, st.sampled_from(HEADERS), line_ends, st.sampled_from(["", "Our chat\n"]), st.booleans())
def test_a_whatsapp_chat_from_another_phone(rows_of, talk, header, end, title, is_lower):
    def saved(form, case=str):
        return "".join(f"{case(time.strftime(form))}{who}: {text}\nmore\n" for _, who, text, _, time in timed(talk))

    other = title + saved(header, str.lower if is_lower else str)
    assert rows_of("whatsapp", other.replace("\n", end)) == rows_of("whatsapp", saved(HEADERS[0]))


@settings(max_examples=50)
@given(st.sampled_from(["reddit", "slack", "discord", "telegram", "convokit"]), talks, line_ends, st.booleans())
def test_json_saved_again(rows_of, corpus, talk, end, is_list):
    clean = records(corpus, [(who, text, to) for _, who, text, to, _ in timed(talk)])
    loud = [{key.upper(): value for key, value in reversed(record.items())} for record in clean]
    text = json.dumps(loud, indent=1) if is_list else as_lines(loud)
    assert rows_of(corpus, text.replace("\n", end)) == rows_of(corpus, as_lines(clean))


ROUNDS = int(os.environ.get("TURNLOOM_FUZZ_ROUNDS", 120))
SEEDS = {
    "android": ("whatsapp", ANDROID),
    "iphone": ("whatsapp", IPHONE),
    "reddit": ("reddit", as_lines(COMMENTS)),
    "reddit table": ("messages", as_csv(COMMENTS)),
    "table": ("messages", as_csv([row | {"date": "13/03/24", "time": "9:01", "to": "kim"} for row in table(TALK)])),
    "json": ("messages", as_lines([row | {"thread_id": 0, "name": "K", "ts": 5, "group": 1} for row in table(TALK)])),
    "meta": ("messages", json.dumps({"messages": [meta_message(at, "Zoë", "é") for at in range(3)]})),
    "discord.csv": (
        "discord",
        "AuthorID,Author,Date,Content,Attachments\n"
        + "1,kim,04-Mar-24 10:00 AM,hi,\n2,lee,04-Mar-24 10:00 AM,ho,\n" * 2,
    ),
    **{corpus: (corpus, as_lines(records(corpus))) for corpus in ("slack", "discord", "telegram", "convokit")},
}
PIECES = [
    '"',
    ",",
    "\n",
    "\r",
    ":",
    "{",
    "]",
    "\\",
    "\\ud800",
    "\u200e",
    "0",
    "99999",
    "-",
    "/",
    "²",
    "٣",
    "@",
    "<",
    "",
]
VALUES = [None, True, -1, 1e400, 10**30, "", "\ud800", "²", [], [[1]], {}, {"id": []}, "01/02/03", "25:61", 0.5]


def damaged(text, rng):
    if text.startswith("{") and rng.random() < 0.6:
        lines = [json.loads(line) for line in text.splitlines()]
        record = rng.choice(lines[0].get("messages", lines))
        record[rng.choice(list(record))] = rng.choice(VALUES)
        return "\n".join(map(json.dumps, lines))
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 1, 5]) :]
    return text


@pytest.mark.parametrize("name", SEEDS)
def test_fuzzing_ends_in_rows_or_our_own_errors(rows_of, name):
    (corpus, text), rng, read = SEEDS[name], random.Random(name), 0
    for _ in range(ROUNDS):
        with contextlib.suppress(TurnloomError):
            read += bool(rows_of(corpus, damaged(text, rng), name, rng.choice(["stop", "skip"])))
    assert read > ROUNDS / 10
