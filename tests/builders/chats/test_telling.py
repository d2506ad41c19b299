"""What the user is told: the corpus, the columns, the share of links, and a remedy that works."""

import itertools
import json
import shutil

import pytest

import turnloom
from turnloom.errors import InputError

from ..corpora import FIXTURES
from .fixtures import TALK, as_csv, as_lines, column, read, records, stream, table, write

BROKEN = [("kim", "a", None), ("lee", "b", 0), ("kim", "c", 50), ("lee", "d", 51), ("kim", "e", 52)]
HALF_LINKED = [*TALK, ("kim", "x", None), ("lee", "y", None)]


@pytest.fixture
def build(cli, toy, tmp_path):
    def run(path, *flags, recipe="addressee"):
        return cli("build", recipe, "--data", path, "-o", tmp_path / "out", "--overwrite", "--tokenizer", toy, *flags)

    return run


@pytest.mark.parametrize("corpus", ["molweni", "convokit", "slack", "discord", "telegram", "messages"])
def test_lost_links_are_never_quiet(tmp_path, caplog, toy, corpus):
    path = write(tmp_path / "chat.json", as_lines(records(corpus, BROKEN)))

    def load(**more):
        return turnloom.load_dataset(corpus, data_files=path, split="train", **more)

    def build_stream():
        turnloom.build(load(streaming=True), turnloom.Addressee(tokenizer=toy), tmp_path / "out")

    for run in (load, load, lambda: load(limit=1), lambda: list(load(streaming=True)), build_stream):
        caplog.clear()
        run()
        assert "chat.json: 3 of 4 reply links could not be resolved" in caplog.text


def test_lost_links_are_told_of_in_a_stream_of_a_later_split(tmp_path, caplog):
    path = write(tmp_path / "chat.csv", as_csv(table(BROKEN)))
    list(turnloom.load_dataset("messages", data_files=path, split_fractions=(0.5, 0.5), streaming=True)["validation"])
    assert "3 of 4 reply links could not be resolved" in caplog.text


def test_one_bad_file_among_good_ones_is_named(tmp_path, caplog):
    for name, talk in {"a": TALK, "b": BROKEN, "c": TALK}.items():
        write(tmp_path / f"{name}.csv", as_csv(table(talk)))
    turnloom.load_dataset("messages", data_dir=tmp_path, num_proc=2)
    assert [message.split(":")[0][-5:] for message in caplog.messages if "could not be" in message] == ["b.csv"]


def test_the_command_says_what_it_understood(tmp_path, build):
    path = write(tmp_path / "chat.csv", as_csv(table([*TALK, ("kim", "x", 50)])))
    for _ in ("made", "from the cache"):
        done = build(path)
        assert "looks like messages. It is read as that." in done.err
        assert "columns: id = 'id', speaker = 'speaker', text = 'text', reply = 'reply_to'." in done.err
        assert "2 of 3 reply links resolved (66%)" in done.err


RECOGNIZED = ["irc-disentanglement", "molweni", "convokit", "slack", "reddit", "whatsapp", "personachat", "focus"]


@pytest.mark.parametrize("corpus", RECOGNIZED)
def test_with_no_corpus_a_folder_or_zip_is_read_as_what_it_is(tmp_path, build, corpus):
    folder = FIXTURES[corpus].write(tmp_path / "data")
    for path in (folder, shutil.make_archive(tmp_path / "data", "zip", folder)):
        done = build(path, "--on-error", "skip")
        assert done.status == 0, done.err
        assert json.loads((tmp_path / "out" / "manifest.json").read_text())["corpus"]["name"] == corpus


def test_a_corpus_is_not_guessed_when_named_or_in_doubt(tmp_path, build):
    folder = FIXTURES["molweni"].write(tmp_path / "data")
    assert "try --corpus molweni" in build(folder, "--corpus", "ubuntu-irc").err
    assert build(FIXTURES["reddit"].write(folder).joinpath("*.json*")).status == 2
    done = build(FIXTURES["douban"].write(tmp_path / "pairs") / FIXTURES["douban"].name)
    assert (done.status, "ubuntu-v1 or douban or ecommerce" in done.err) == (2, True)


@pytest.mark.parametrize("corpus", ["slack", "telegram", "ubuntu-irc", "reddit"])
@pytest.mark.parametrize("text", [as_csv(table(TALK)), "a shopping list\nmilk\n", '{"other": 1}\n'])
def test_skipping_is_not_advised_for_another_format(tmp_path, corpus, text):
    with pytest.raises(InputError, match="line 1") as caught:
        stream(corpus, write(tmp_path / "chat.txt", text))
    assert "--on-error" not in str(caught.value)
    assert ("try --corpus messages" in str(caught.value)) == ("speaker" in text)


@pytest.mark.parametrize(
    ("corpus", "other"), list(itertools.permutations(["slack", "discord", "telegram", "convokit"], 2))
)
def test_one_export_is_not_read_as_another(tmp_path, corpus, other):
    with pytest.raises(InputError, match="missing"):
        stream(corpus, write(tmp_path / "chat.json", as_lines(records(other))))


def test_a_hopeless_file_is_not_read_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr("turnloom.builders._readers.reader._HOPELESS", 5)
    with pytest.raises(InputError, match="None of the first 5 records"):
        stream("reddit", write(tmp_path / "x.json", "{}\n" * 9), on_error="skip")


def test_linked_only(tmp_path):
    path = write(tmp_path / "chat.csv", as_csv(table(HALF_LINKED)))
    rows, counts = read("messages", path, linked_only=True, min_link_score=1)
    assert rows == stream("messages", path, linked_only=False, min_link_score=1)[:2]
    assert (column(rows, "reply_to"), counts["skipped:no reply link"]) == ([[-1, 0], [-1, 0, 0]], 2)


@pytest.mark.parametrize(
    ("recipe", "flags", "is_warned"),
    [
        ("cross-encoder", ["--no-linked-only"], True),
        ("cross-encoder", [], False),
        ("mpc-bert", ["--no-linked-only", "--objectives", "mlm,nsp"], True),
        ("mpc-bert", ["--no-linked-only", "--objectives", "mlm"], False),
        ("addressee", ["--no-linked-only"], False),
    ],
)
def test_recipes_that_rely_on_a_true_reply_warn(tmp_path, build, recipe, flags, is_warned):
    talk = [*HALF_LINKED, ("kim", "v", None), ("lee", "w", 5)]
    done = build(write(tmp_path / "chat.csv", as_csv(table(talk))), "--min-link-score", 1, *flags, recipe=recipe)
    assert done.status == 0, done.err
    assert ("1 of 4 rows end in a message with no reply link" in done.err) == is_warned
