"""The table of messages."""

import csv
import gzip
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from turnloom._catalog.recognizing import corpora_of, files_at
from turnloom._io.files import File
from turnloom.builders._readers.chat_values import as_id
from turnloom.builders._readers.times import as_time
from turnloom.errors import InputError, RecordError

from .fixtures import TALK, as_csv, as_lines, column, read, stream, table, without_source, write


@pytest.fixture
def clean(tmp_path):
    return without_source(stream("messages", write(tmp_path / "clean.jsonl", as_lines(table(TALK)))))


@pytest.mark.parametrize(
    "text",
    [
        as_csv(table(TALK)),
        as_csv(table(TALK), delimiter=";", quoting=csv.QUOTE_ALL),
        as_csv(table(TALK), delimiter="\t", quotechar=None, quoting=csv.QUOTE_NONE),
        "Our chat\n\n" + as_csv(table(TALK)).replace("\n", ",,\n"),
        as_csv([{"x": 1} | {key.upper().replace("_", " "): row[key] for key in reversed(row)} for row in table(TALK)]),
        as_csv([row | {"id": f" {row['id']}", "reply_to": "0.0" if row["id"] else "NULL"} for row in table(TALK)]),
        as_lines([row | {"id": float(row["id"]), "reply_to": "0" if row["id"] else ""} for row in table(TALK)]),
        as_csv([row | {"time": f"2024-03-01 10:0{row['id'] // 2}"} for row in reversed(table(TALK))]),
    ],
    ids=["csv", "semicolons", "tsv", "title", "header", "ids", "json ids", "newest first"],
)
def test_same_rows(tmp_path, clean, text):
    assert without_source(stream("messages", write(tmp_path / "chat.txt", text))) == clean


def test_parquet(tmp_path, clean):
    times = pa.array([1, 2, 3], pa.timestamp("ns"))
    pq.write_table(pa.Table.from_pylist(table(TALK)).append_column("time", times), tmp_path / "chat.parquet")
    rows = stream("messages", tmp_path / "chat.parquet")
    assert (without_source(rows), rows[0]["source"]) == (clean, "chat.parquet, row 2")
    with pytest.raises(InputError, match="cut off or damaged"):
        stream("messages", write(tmp_path / "cut.parquet", (tmp_path / "chat.parquet").read_bytes()[:-20]))


def test_a_columnar_file_is_recognized_without_a_copy_unless_it_is_packed(tmp_path, monkeypatch):
    rows, plain, arrow = pa.Table.from_pylist(table(TALK)), tmp_path / "a.parquet", tmp_path / "a.arrow"
    pq.write_table(rows, plain)
    with pa.ipc.new_stream(arrow, rows.schema) as writer:
        writer.write(rows)
    packed = write(tmp_path / "a.parquet.gz", gzip.compress(plain.read_bytes()))
    cut = write(tmp_path / "cut.parquet", plain.read_bytes()[:-20])
    assert corpora_of(files_at([str(packed)]), "utf-8") == ["messages"]
    monkeypatch.delattr(File, "open_copy")
    found = [corpora_of(files_at([str(path)]), "utf-8") for path in (plain, arrow, cut)]
    assert found == [["messages"], ["messages"], []]


@pytest.mark.parametrize("form", [as_csv, as_lines])
def test_mapped_columns(tmp_path, clean, form):
    names = {"id_column": "n", "speaker_column": "wer", "text_column": "was", "reply_column": "auf"}
    records = [dict(zip(names.values(), row.values(), strict=True), date="?") for row in table(TALK)]
    path = write(tmp_path / "chat.txt", form(records))
    assert without_source(stream("messages", path, **names, time_column="")) == clean
    with pytest.raises(InputError, match=r"line 1: .*--id-column"):
        stream("messages", path)
    with pytest.raises(InputError, match=r"typo.*--conversation-column"):
        stream("messages", path, **names, time_column="", conversation_column="typo")


def test_interleaved_conversations_with_the_same_ids(tmp_path):
    text = "chat,id,user_id,name,text,parent\na,1,7,Kimiko,a1,\nb,1,7,K,b1,\na,2,8,L,Kimiko: a2,1\nb,2,,,b2,1\n"
    assert column(stream("messages", write(tmp_path / "x.csv", text)), "utterances") == [["a1", "a2"], ["b1", "b2"]]


@pytest.mark.parametrize("value", [1000, 1000.0, " 1000", "1000.0", "1,000", "1\xa0000", "１０００", "1.000E+03"])
def test_spellings_of_an_id(value):
    assert as_id(value, "id") == "1000"


def test_a_spreadsheets_days_show_pauses(tmp_path):
    text = "id,speaker,text,date\n1,a,w,45355.41\n2,b,x,45355.42\n3,a,y,45356\n4,b,z,45356.01\n"
    rows, counts = read("messages", write(tmp_path / "x.csv", text))
    assert column(rows, "utterances") == [["w", "x"], ["y", "z"]]
    assert counts["changed:times read as a spreadsheet's days"] == 4
    assert [str(time) for time in column(rows, "time")] == ["2024-03-04 10:04:48", "2024-03-05 00:14:24"]


def test_rounded_ids_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 2: the id '1.23E\+18' has lost digits"):
        stream("messages", write(tmp_path / "x.csv", "id,speaker,text\n1.23E+18,a,hi\n"))


def test_an_ambiguous_date_needs_a_format(tmp_path):
    path = write(tmp_path / "x.csv", "id,speaker,text,date\n1,a,x,01/02/2024\n2,b,y,02/01/2024\n")
    with pytest.raises(InputError, match=r"x.csv, line 2: the time '01/02/2024' does not show .*--time-format"):
        stream("messages", path)
    assert column(stream("messages", path, time_format="%d/%m/%Y", max_pause_minutes=1e6), "utterances") == [["y", "x"]]


@pytest.mark.parametrize(
    "value",
    [
        *(1706708700, "1706708700.0", 1706708700_000, "2024-01-31T14:45:00+01:00", "2024-01-31 13:45:00 UTC"),
        *("2024/1/31 13:45", "31.01.2024 13:45", "1/31/2024, 1:45 PM", "January 31, 2024 1:45 pm"),
        *(
            "Wed, 31 Jan 2024 13:45:00 GMT",
            "31-Jan-2024 13:45",
            "31st January 2024 13:45",
            "2024-Jan-31 13:45",
            "Mi, 31 Jan 2024 13:45",
            datetime(2024, 1, 31, 13, 45),
        ),
    ],
)
def test_spellings_of_a_time(value):
    assert as_time(value, "time") == datetime(2024, 1, 31, 13, 45, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "value",
    [
        "13:45",
        "soon",
        "January 2024",
        "31 Jan 13:45",
        "31 Jan 24",
        "31 Jan 2024 13:45 EST",
        "31 Jan 2024 1pm",
        "31/01/24",
        "2024-13-45",
        True,
        [1],
        float("inf"),
    ],
)
def test_what_is_no_time(value):
    with pytest.raises(RecordError, match="write it as 2024-01-31"):
        as_time(value, "time")
