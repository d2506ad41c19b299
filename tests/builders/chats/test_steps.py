"""The table of messages, and the steps over it and over conversations."""

import csv
import importlib
import io
import json
import random
from datetime import datetime

import datasets
import pytest

import turnloom
from support import rows_of, write_json_lines
from turnloom._cache.provenance import Provenance
from turnloom._core.tables import MESSAGES
from turnloom.builders import _CORPORA
from turnloom.builders._readers import sorting

from ..corpora import FIXTURES
from .fixtures import assert_accounted_for

CHATS = [name for name, builder in _CORPORA.items() if builder.columns is MESSAGES]
TABLE = """id,user_id,name,text,reply_to,time,likes,Mood,role
1,u1,Ann Lee,mail ann@example.org,,2024-03-01 10:00:00,3,calm,member
2,u2,Bob,Ann Lee: sent,1,2024-03-01 10:01:00,,glad,moderator
3,u1,Ann Lee,,2,2024-03-01 10:02:00,0,,member
4,u2,Bob,thanks,1,2024-03-02 09:00:00,5,glad,moderator
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "chat.csv").write_text(TABLE)
    return {"data_files": tmp_path / "chat.csv", "split": "train", "cache_dir": tmp_path / "cache"}


def test_a_message_is_as_it_was_read(files):
    messages = turnloom.load_messages("messages", keep_columns=["mood"], **files)
    assert type(messages) is datasets.Dataset
    assert messages[1] == {
        "chat": 0,
        "position": 1,
        "id": "2",
        "parent": "1",
        "speaker": "u2",
        "role": "moderator",
        "text": "Ann Lee: sent",
        "time": datetime(2024, 3, 1, 10, 1),
        "score": None,
        "kind": "text",
        "source": "chat.csv, line 3",
        "topic": None,
        "addressee": None,
        "has_links": False,
        "starts_thread": False,
        "mood": "glad",
        "details": None,
        "names": [{"name": "Bob", "speaker": "u2"}],
    }
    assert (list(messages["kind"]), list(messages["score"])) == (["text", "text", "media", "text"], [3, None, 0, 5])


def test_a_conversation_has_its_responses_time_and_score_and_the_kept_columns(files):
    last = turnloom.load_dataset("messages", keep_columns=["Mood", "speaker"], **files)[-1]
    assert last["utterances"] == ["mail [email]", "sent", "thanks"]
    assert (last["time"], last["score"], last["is_response"]) == (datetime(2024, 3, 2, 9), 5, [False, False, True])
    assert (last["Mood"], last["speaker"]) == (["calm", "glad", "glad"], ["u1", "u2", "u2"])
    with pytest.raises(turnloom.SettingsError, match="has a value for 'moods'"):
        turnloom.load_dataset("messages", keep_columns=["moods"], **files)


def test_a_files_column_is_not_taken_for_turnlooms_of_the_same_name(tmp_path):
    (tmp_path / "a.csv").write_text("speaker,text,kind\nann,Tea?,question\nbob,Yes.,answer\n")
    files = {"data_files": tmp_path / "a.csv", "split": "train"}
    with pytest.raises(turnloom.InputError, match=r"To keep the file's.* Kind"):
        turnloom.load_dataset("messages", keep_columns=["kind"], **files)
    assert turnloom.load_dataset("messages", keep_columns=["Kind"], **files)[0]["Kind"] == ["question", "answer"]


def test_one_flag_keeps_a_files_column_to_the_output(files, cli, toy, tmp_path):
    arguments = ["--data", files["data_files"], "--tokenizer", toy, "--keep-columns", "Mood,id"]
    for command in (
        ["build", "addressee", *arguments, "-o", tmp_path / "out"],
        ["run", tmp_path / "out", "--overwrite"],
    ):
        done = cli(*command)
        assert done.status == 0, done.err
        last = datasets.load_dataset(str(tmp_path / "out"), split="train")[-1]
        assert (last["Mood"], last["id"]) == (["calm", "glad", "glad"], "0:0-1-3")


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("corpus", CHATS)
def test_load_dataset_is_load_messages_and_cut(corpus, streaming, tmp_path):
    files = {"data_files": FIXTURES[corpus].write(tmp_path), "split": "train"}
    talks = turnloom.cut(turnloom.load_messages(corpus, streaming=streaming, **files), max_turns=2)
    assert isinstance(talks, datasets.IterableDataset) is streaming
    assert list(talks) == turnloom.load_dataset(corpus, max_turns=2, **files).to_list() != []


@pytest.mark.parametrize(
    "option", [{"max_turns": 2}, {"assistant": "Bob"}, {"redact": "none"}, {"dedupe": True}, {"limit": 1}], ids=str
)
def test_an_option_of_the_steps_parses_no_file_again(option, files, monkeypatch):
    turnloom.load_dataset("messages", **files)
    monkeypatch.setattr("turnloom._io.files._decompressed", None)  # through which every reader gets its bytes
    talks = turnloom.load_dataset("messages", **option, **files)
    assert len(talks) == (1 if "limit" in option else 2)


def test_filtered_messages_are_cut_and_the_manifest_says_so(files, toy, tmp_path):
    messages = turnloom.load_messages("messages", **files)
    for name, given in {"whole": messages, "selected": messages.filter(lambda row: row["id"] != "2")}.items():
        talks = turnloom.cut(given.shuffle(seed=0))
        split = turnloom.build(talks, turnloom.Addressee(tokenizer=toy), tmp_path / name)["splits"]["train"]
        assert (split.get("provenance", "whole"), split["counts"]["messages read"]) == (name, 4)
    assert (list(talks["id"]), split["changed"]["links to missing messages dropped"]) == (["0:0-3"], 1)


def test_any_dataset_with_speakers_and_texts_is_cut():
    said = [("b", 2, "kim", "yes, a@b.org", 1.0), ("a", 1, "ola", "rain?", None), ("b", 1, "ola", "tea?", None)]
    said += [("a", 2, "kim", "no", 1.0)]
    messages = rows_of(*(dict(zip(["chat", "id", "speaker", "text", "parent"], row, strict=True)) for row in said))
    talks = turnloom.cut(messages.add_column("time", ["2024-01-02", "2024-01-01", "2024-01-01", "2024-01-02"]))
    assert list(talks["utterances"]) == [["tea?", "yes, [email]"], ["rain?", "no"]]
    assert (list(talks["source"]), list(talks["reply_to"])) == (["row 0", "row 3"], [[-1, 0]] * 2)
    assert_accounted_for(Provenance.of(talks).counts())
    bare = messages.select_columns(["speaker", "text"])
    assert [len(row["utterances"]) for row in turnloom.cut(bare.to_iterable_dataset())] == [2, 3, 4]
    assert list(turnloom.cut(bare, split_fractions=[0.5, 0.5])) == ["train", "validation"]


def test_what_would_be_cut_wrongly_is_refused(files):
    messages = turnloom.load_messages("messages", **files)
    rows = rows_of(*({"chat": chat, "speaker": "a", "text": "b"} for chat in "xyx"))
    for given, words in [
        (messages.rename_column("parent", "reply_to"), r"rename_column\('reply_to', 'parent'\)"),
        (messages.remove_columns("speaker"), "needs the column speaker"),
        (datasets.concatenate_datasets([messages, messages]), "the same chat and position"),
        (rows.add_column("time", ["03/04/24"] * 3), "The column time must hold"),
        (rows.to_iterable_dataset(), "the chat 'x' goes on after another"),
    ]:
        with pytest.raises(turnloom.InputError, match=words):
            list(turnloom.cut(given))
    with pytest.raises(turnloom.SettingsError, match=r"turnloom\.cut"):
        turnloom.load_messages("messages", max_turns=3, **files)


@pytest.mark.parametrize("step", [turnloom.cut, turnloom.clean, turnloom.redact, turnloom.dedupe])
def test_what_is_no_dataset_is_refused(step):
    said = rows_of({"speaker": "a", "text": "b"})
    for data in (said.to_pandas(), said.to_list(), said.to_dict()):
        with pytest.raises(turnloom.SettingsError, match="from_pandas"):
            step(data)


def test_cleaned_messages_are_cut_to_the_same_turns():
    said = [("ola_7", "tea?"), ("kim", "rain"), ("Pia", "ola_7: yes, ask @kim")]
    messages = rows_of(*({"speaker": speaker, "text": text} for speaker, text in said))
    cleaned = turnloom.clean(messages)
    assert (cleaned[2]["text"], cleaned[2]["mentions"]) == ("yes, ask @user", ["ola_7", "kim"])
    for row in (turnloom.cut(own)[-1] for own in (messages, cleaned)):
        assert (row["utterances"], row["reply_to"]) == (["tea?", "rain", "yes, ask @user"], [-1, 0, 0])
    assert turnloom.clean(rows_of({"utterances": ["hi @kim", "ok"]}))[0] == {"utterances": ["hi @user", "ok"]}


@pytest.mark.parametrize("streaming", [False, True])
def test_redact_and_dedupe_serve_conversations_with_roles(streaming, tmp_path):
    call = {"function": {"name": "log_in", "arguments": {"password": "swordfish", "rate": 0.3, "to": ["a@b.org"]}}}
    talk = {"messages": [{"role": "user", "content": "I am a@b.org"}, {"role": "assistant", "tool_calls": [call]}]}
    files = {"data_files": write_json_lines(tmp_path / "a.jsonl", [talk] * 2), "split": "train", "streaming": streaming}
    [row] = turnloom.load_dataset("conversations", redact="email,secret", dedupe=True, **files)
    arguments = {"password": "[secret]", "rate": 0.3, "to": ["[email]"]}
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == arguments
    assert row["utterances"] == ["I am [email]", json.dumps({"name": "log_in", "arguments": arguments})]
    assert list(turnloom.dedupe(turnloom.redact(turnloom.load_dataset("conversations", **files)))) == [row]


def test_a_group_of_candidates_is_deduplicated_whole(cli, tmp_path):
    (tmp_path / "train.txt").write_text("1\ta\tb\n0\ta\tc\n0\ta\tc\n1\tx\ty\n1\ta\tb\n0\ta\tc\n0\ta\tc\n")
    assert cli("build", "dam", "--data", tmp_path / "train.txt", "--dedupe", "-o", tmp_path / "out").status == 0
    split = json.loads((tmp_path / "out/manifest.json").read_text())["splits"]["train"]
    assert (split["read"], split["written"], split["skipped"]) == (7, 4, {"repeated row": 3})


def read_twice(corpus, path, monkeypatch, arrow_reader):
    """With Arrow, which must take the file, and with the reader of records alone."""
    module, _, name = arrow_reader.rpartition(".")
    read, taken = getattr(importlib.import_module(module), name), []
    for function in (lambda *given: taken.append(read(*given)) or taken[-1], lambda *given: None):
        with monkeypatch.context() as patch:
            patch.setattr(arrow_reader, function)
            yield list(turnloom.load_messages(corpus, data_files=path, split="train", streaming=True))
    assert taken
    assert None not in taken


@pytest.mark.parametrize("seed", range(12))
def test_both_readers_of_a_table_agree(seed, tmp_path, monkeypatch):
    rng, file = random.Random(seed), io.StringIO()
    times = rng.choice(
        [
            "17000000{:02}",
            "17000000{:02}123",
            "2024-03-01 10:{:02}",
            "2024-03-01T10:{:02}:00+02:00",
            "13/3/24 1:{:02} PM",
        ]
    )
    ids, writer = rng.choice(["{}", "m-{}", "{}.0"]), csv.writer(file, delimiter=rng.choice(",;"))
    writer.writerow(["id", "user", "text", "reply_to", "time", "chat", "score"])
    for at in range(30):
        text, parent = "".join(rng.choices('ab ,;"\né', k=rng.randrange(6))), ids.format(rng.randrange(at + 2))
        cells = [ids.format(at), rng.choice(["Ann", "ann", "Bo Ek", "NULL"]), text, rng.choice([parent, ""])]
        writer.writerow([*cells, times.format(rng.randrange(60)), rng.choice("xy"), rng.choice(["", "3", "many"])])
    (tmp_path / "chat.csv").write_bytes(file.getvalue().encode())
    one, other = read_twice(
        "messages", tmp_path / "chat.csv", monkeypatch, "turnloom.builders.messages.builder.column_cells"
    )
    assert (one, len(one)) == (other, 30)


def write_dump(folder, seed, size):
    rng, comments = random.Random(seed), []
    for at in range(size):
        post, time = f"t3_{rng.choice(['z', 'a1', 'b', 'ab'])}{rng.randrange(size // 20)}", 1_700_000_000 + at // 3
        comments.append(
            {"id": f"{at:x}", "link_id": post, "parent_id": rng.choice([post, f"t1_{rng.randrange(at + 1):x}"])}
        )
        comments[-1] |= {"author": rng.choice(["a", "[deleted]"]), "body": rng.choice(["x &amp; y", " [removed]", "é"])}
        comments[-1] |= {"created_utc": str(time) if seed % 2 else time, "score": rng.choice([None, -2])}
    posts = [
        {"id": f"b{at}", "title": "T", "selftext": text, "author": "c", "created_utc": 1e9}
        for at, text in enumerate(["", "&lt;"])
    ]
    write_json_lines(folder / "RC_1", comments)
    write_json_lines(folder / "RS_1", posts)
    return folder


@pytest.mark.parametrize("seed", range(2))
def test_both_readers_of_a_dump_agree(seed, tmp_path, monkeypatch):
    folder = write_dump(tmp_path, seed, 60)
    one, other = read_twice("reddit", folder, monkeypatch, "turnloom.builders.reddit.builder.plain_entries")
    assert (one, len(one)) == (other, 62)


def test_a_dump_that_is_sorted_on_disk_gives_the_same_messages(tmp_path, monkeypatch):
    files = {"data_files": write_dump(tmp_path, 0, 2000), "split": "train", "streaming": True}
    expected = list(turnloom.load_messages("reddit", **files))
    monkeypatch.setattr("turnloom._io.parts.PART_BYTES", 10_000)
    monkeypatch.setattr(sorting, "RUN_BYTES", 20_000)
    monkeypatch.setattr(sorting, "_BATCH_ROWS", 16)
    assert list(turnloom.load_messages("reddit", **files)) == expected


def test_batches_change_no_conversation(tmp_path, monkeypatch):
    messages = turnloom.load_messages("reddit", data_files=write_dump(tmp_path, 0, 400), split="train")
    expected = turnloom.cut(messages).to_list()
    monkeypatch.setattr("turnloom._catalog.chat_batches.BATCH_ROWS", 7)
    monkeypatch.setattr("turnloom.processing.messages.cut._TURNS_AT_ONCE", 14)
    assert turnloom.cut(messages, cache_dir=tmp_path / ".other").to_list() == expected != []
