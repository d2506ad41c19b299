"""Run by test_hub.py in a process of its own, because the Hub's client reads its address when it is imported."""

import itertools
import json
import os
import string
import time
from pathlib import Path
from urllib.parse import urlsplit

import datasets
import huggingface_hub
import pytest
import yaml

import turnloom
from chat_templates import source_of, tokenizer_for
from hub_mock import hub_handler, revision
from support import rows_of, run_examples, sample, serving, talk
from turnloom._output import hub_repository

REPOSITORIES, FAULTS = {}, {}
NUMBERS = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def _hub():
    datasets.config.USE_PARQUET_EXPORT = False
    with serving(hub_handler(REPOSITORIES, FAULTS), urlsplit(os.environ["HF_ENDPOINT"]).port):
        yield


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FAULTS.clear()
    return f"me/rows{next(NUMBERS)}"


@pytest.fixture
def built(toy):
    def build(count=12, length=8, format="parquet", shards=1):
        pairs = rows_of(*({"sentence": "a b c", "label": number} for number in range(count)))
        recipe = turnloom.Glue(tokenizer=toy, max_seq_length=length)
        turnloom.build(pairs, recipe, "out", format, num_shards=shards, overwrite=True)
        return "out"

    return build


@pytest.fixture
def _commits_of_ten(monkeypatch):
    """Each shard costs several requests, so the limit is scaled down."""
    assert hub_repository._COMMIT_FILES == 100
    monkeypatch.setattr(hub_repository, "_COMMIT_FILES", 10)


def owned(repo, files):
    REPOSITORIES[repo] = {"private": True, "files": files, "history": []}


def parquet(*values):
    rows_of(*({"theirs": value} for value in values)).to_parquet("theirs.parquet")
    return Path("theirs.parquet").read_bytes()


def stock(repo, config=None, **arguments):
    huggingface_hub.HfFileSystem.clear_instance_cache()
    return datasets.load_dataset(repo, config, **arguments)


def shape(batches):
    return tuple(next(iter(batches))["input_ids"].shape)


def test_push_then_stock_load_dataset(repo, toy, cli):
    pairs, talks = sample("glue/mrpc", split=None), sample("ubuntu-irc", split=None)

    def check(data, recipe, config=None):
        expected = turnloom.prepare(data, recipe)
        for streaming in (False, True):
            found = stock(repo, config, streaming=streaming)
            assert list(found) == list(expected)
            for split, rows in expected.items():
                assert found[split].features == rows.features
                assert list(found[split]) == rows.to_list()

    first = turnloom.Glue(tokenizer=toy)
    turnloom.build(pairs, first, "first", num_shards=3)
    assert cli("push", "first", repo).status == 0
    check(pairs, first)
    for lanes in (None, 2):
        assert sum(len(batch["label_ids"]) for batch in turnloom.stream(repo, batch_size=8, lanes=lanes)) == 12

    second = turnloom.MpcBert(tokenizer=toy, dupe_factor=1)
    turnloom.build(talks, second, "second", "arrow")
    assert cli("push", "second", repo).status == 2  # beside Parquet, stock `datasets` could not read it
    turnloom.build(talks, second, "second", overwrite=True)
    turnloom.push("second", repo)
    changed = turnloom.Glue(tokenizer=toy, style="transformers", max_seq_length=16)
    turnloom.build(pairs, changed, "changed")
    turnloom.push("changed", repo)
    check(pairs, changed)
    check(talks, second, "mpc-bert")
    assert len(turnloom.stream(repo, config_name="mpc-bert", batch_size=5)) == 4
    assert cli("verify", repo, "--config-name", "glue").status == 0
    assert cli("verify", repo).status == cli("verify", "me/nothing").status == 2
    assert cli("push", "first", "me/open", "--public").status == 0

    assert [REPOSITORIES[name]["private"] for name in (repo, "me/open")] == [True, False]
    files = REPOSITORIES[repo]["files"]
    assert sorted(path for path in files if path.startswith("glue/")) == [
        "glue/README.md",
        "glue/data/train-00000-of-00001.parquet",
        "glue/data/validation-00000-of-00001.parquet",
        "glue/manifest.json",
        "glue/tokenizer/tokenizer.json",
        "glue/tokenizer/tokenizer_config.json",
    ]
    card = files["README.md"].decode()
    assert (card.count("# glue inputs"), card.count("hu2019gsn"), card.count("Licence: ")) == (1, 1, 2)


def test_the_manuals_examples(repo, toy, cli):
    offline = [("-o out", f"--tokenizer {toy} -o out")]  # the mock has no tokenizers
    run_examples("docs/remote.md", cli, offline, between=("## The Hub", "## Object stores"))
    assert "second/manifest.json" in REPOSITORIES["me/ubuntu-irc"]["files"]


@pytest.mark.parametrize("format", ["parquet", "tfrecord"])
@pytest.mark.parametrize(
    ("paths", "card"),
    [
        (["train.parquet", "test.parquet"], ""),
        (["data/train-00000-of-00002.parquet", "data/train-00001-of-00002.parquet"], "Our words."),
        (["b[1].parquet", "deep/a.parquet"], "![](logo.png)"),
        (["x.parquet"], "---\nconfigs:\n- config_name: only\n  data_files: x.parquet\n---\n"),
    ],
)
def test_the_owners_data_stays_the_default(paths, card, format, repo, built):
    files = {path: parquet(path) for path in paths} | ({"README.md": card.encode()} if card else {})
    owned(repo, files)
    before = {split: rows.to_list() for split, rows in stock(repo).items()}
    files |= {"logo.png": b"x"} if "logo" in card else {}
    turnloom.push(built(format=format), repo)
    turnloom.push(built(), repo, config_name="more")
    assert {split: rows.to_list() for split, rows in stock(repo).items()} == before
    assert stock(repo, "more").num_rows == {"train": 12}


def test_a_first_output_that_datasets_cannot_read_is_not_taken_for_the_owners(repo, built):
    turnloom.push(built(format="tfrecord"), repo, config_name="records")
    turnloom.push(built(), repo)
    assert stock(repo).num_rows == {"train": 12}


@pytest.mark.parametrize(
    ("format", "path", "configs", "words"),
    [
        ("parquet", "a.csv", [{"config_name": "a", "data_files": "a.csv"}], "csv files"),
        ("parquet", "x/a.jsonl.gz", [{"config_name": "a", "data_dir": "x"}], "jsonl files"),
        ("parquet", "train.csv", [], "csv files"),
        (
            "arrow",
            "data/train-00000-of-00001.parquet",
            [{"config_name": "default", "data_files": [{"split": "train", "path": "data/train-*"}]}],
            "--format parquet",
        ),
        ("parquet", "glue/README.md", [], "glue/README.md was not pushed by turnloom"),
    ],
)
def test_a_push_that_would_harm_the_repository_is_refused(format, path, configs, words, repo, built):
    owned(repo, {path: b"x", "README.md": f"---\n{yaml.safe_dump({'configs': configs})}---\n".encode()})
    with pytest.raises(turnloom.TurnloomError, match=words):
        turnloom.push(built(format=format), repo)
    assert REPOSITORIES[repo]["history"] == []


def test_an_open_stream_stays_on_its_commit_and_a_new_one_sees_the_next(repo, built, cli):
    turnloom.push(built(length=8), repo)
    first, opened = revision(REPOSITORIES[repo]["files"]), turnloom.stream(repo, batch_size=4)
    turnloom.push(built(length=9), repo)
    assert (shape(opened), shape(turnloom.stream(repo, batch_size=4))) == ((4, 8), (4, 9))
    turnloom.stream(repo, batch_size=4, revision=first).load_state_dict(opened.state_dict())
    assert shape(turnloom.stream(f"hf://datasets/{repo}@{first}/glue", batch_size=4)) == (4, 8)
    assert cli("verify", repo, "--revision", first).status == 0
    assert "revision nope, was not found" in cli("show", repo, "--revision", "nope").err
    with pytest.raises(turnloom.SettingsError, match="no Hub repository"):
        turnloom.stream("out", batch_size=4, revision=first)


def test_more_shards_are_seen_by_the_same_process(repo, built):
    for shards in (1, 3):
        turnloom.push(built(shards=shards), repo)
        assert sum(len(batch["label_ids"]) for batch in turnloom.stream(repo, batch_size=5)) == 12


def test_more_input_files_are_seen_by_the_same_process(repo):
    owned(repo, {})
    for count in (1, 2):
        REPOSITORIES[repo]["files"][f"talks/{count}.txt"] = b"1\ta\tb\n"
        assert len(turnloom.load_dataset("ubuntu-v1", data_dir=f"hf://datasets/{repo}/talks", split="train")) == count


@pytest.mark.usefixtures("_commits_of_ten")
def test_many_shards_go_in_small_commits_and_each_commit_is_whole(repo, built):
    for count, shards in [(17, 17), (18, 17), (12, 1)]:
        turnloom.push(built(count, shards=shards), repo)
        if count != 17:
            assert stock(repo).num_rows == {"train": count}
    history = REPOSITORIES[repo]["history"]
    for before, after in itertools.pairwise([{}, *history]):
        assert len({path for path, _ in before.items() ^ after.items()}) <= 10
        if "glue/manifest.json" in after:
            (split,) = json.loads(after["glue/manifest.json"])["splits"].values()
            assert all(len(after[f"glue/{shard['path']}"]) == shard["bytes"] for shard in split["shards"])
            assert split["shards"][0]["path"].replace("-00000-", "-*-") in after["README.md"].decode()
    assert sum(path.endswith(".parquet") for path in history[-1]) == 1


@pytest.mark.usefixtures("_commits_of_ten")
def test_a_large_push_that_broke_off_goes_on(repo, built, cli):
    FAULTS["commit"] = [None, 403]
    with pytest.raises(turnloom.OutputError, match=r"answered 403.*token"):
        turnloom.push(built(11, shards=11), repo)
    turnloom.push("out", repo)
    assert [len(files) for files in REPOSITORIES[repo]["history"]] == [10, 11, 16]
    assert cli("verify", repo).status == 0


def test_a_commit_is_tried_again_on_top_of_what_came_first(repo, built, monkeypatch):
    def someone_else():
        REPOSITORIES[repo]["files"]["README.md"] = b"Their new words."

    monkeypatch.setattr(time, "sleep", lambda _: None)  # the client's own waits
    FAULTS.update(commit=[502, someone_else], tree=[503], preupload=[500])
    turnloom.push(built(), repo)
    assert b"Their new words." in REPOSITORIES[repo]["files"]["README.md"]
    FAULTS.update(tree=[503, None, 502], revision=[429])
    assert shape(turnloom.stream(repo, batch_size=4)) == (4, 8)


@pytest.mark.parametrize(
    ("status", "remedy"), [(502, "Check the connection"), (412, "keeps committing"), (429, "limit on requests")]
)
def test_a_failed_push_names_its_cause(status, remedy, repo, built):
    FAULTS["commit"] = [status] * 99
    with pytest.raises(turnloom.OutputError, match=f"answered {status}.*{remedy}") as raised:
        turnloom.push(built(), repo)
    assert "token" not in str(raised.value)


@pytest.mark.parametrize("headers", [{"Retry_After": "280"}, {"RateLimit": '"api";r=0;t=280'}])
def test_the_wait_that_the_hub_asks_for_is_kept(headers, repo, built, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    FAULTS["commit"] = [(429, headers)]
    turnloom.push(built(), repo)
    assert (280 <= max(waits) < 285, len(REPOSITORIES[repo]["history"])) == (True, 1)


def test_a_public_repository_is_refused_unless_that_is_meant(repo, built, cli):
    REPOSITORIES[repo] = {"private": False, "files": {}, "history": []}
    done = cli("push", built(), repo)
    assert (done.status, "pass --public" in done.err, REPOSITORIES[repo]["files"]) == (2, True, {})
    assert cli("push", "out", repo, "--public").status == 0


@pytest.mark.parametrize(
    "text", ["use 4111 1111 1111 1111", "password: hunter22 ok", "it is AKIA" + "EXAMPLE1" * 2, "ghp_" + "a1" * 18]
)
@pytest.mark.parametrize(
    ("kind", "format"), [("wordpiece", "tfrecord"), ("bytes", "parquet"), ("text", "parquet"), ("words", "arrow")]
)
def test_a_public_push_of_a_secret_is_refused_until_it_is_allowed(kind, format, text, repo, cli):
    pieces = [start + sign for start in ("", "##") for sign in string.ascii_lowercase + string.digits + ":_"]
    Path("vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]))
    recipe = {
        "wordpiece": lambda: turnloom.Addressee(tokenizer="vocab.txt"),
        "bytes": lambda: turnloom.Chat(tokenizer=tokenizer_for(source_of("qwen2_5"))),
        "text": lambda: turnloom.Chat(style="messages"),
        "words": turnloom.Dam,
    }[kind]()
    said = [talk(["the token: expired", reply], [1, 2]) | {"label": 1, "group": 0} for reply in ("fine", text)]
    turnloom.build({"train": rows_of(*said)}, recipe, "out", format)
    done = cli("push", "out", repo, "--public")
    assert (done.status, "row 2 of train" in done.err) == (2, True)
    assert (text in done.err, repo in REPOSITORIES) == (False, False)
    if "4111" in text:
        assert cli("push", "out", repo, "--public", "--allow-secrets").status == 0


def test_a_silent_hub_is_asked_again(repo, built, monkeypatch, caplog):
    monkeypatch.setattr("turnloom._io.network.SILENCE_SECONDS", 1)
    FAULTS["commit"] = [lambda: time.sleep(3) or 500]
    turnloom.push(built(), repo)
    assert "stayed silent" in caplog.text
    assert huggingface_hub.get_session().timeout.read is None


def tokenizer_files(built):
    return {path.name: path.read_bytes() for path in Path(built(), "tokenizer").iterdir()}


def test_a_tokenizer_is_never_loaded_without_a_file_that_failed_to_arrive(repo, built, monkeypatch):
    owned(repo, tokenizer_files(built))
    download, failures = huggingface_hub.hf_hub_download, []

    def failing_once(repository, name, **options):
        if name == "tokenizer_config.json" and not failures:
            failures.append(name)
            raise huggingface_hub.errors.LocalEntryNotFoundError("no answer") from ConnectionResetError()
        return download(repository, name, **options)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", failing_once)
    assert turnloom.Glue(tokenizer=repo).tokens.config == turnloom.Glue(tokenizer="out/tokenizer").tokens.config != {}


def test_a_cached_tokenizer_that_is_cut_short_is_downloaded_again(repo, built, caplog):
    owned(repo, tokenizer_files(built))
    first = turnloom.Glue(tokenizer=repo).tokens.backend.to_str()
    os.truncate(huggingface_hub.try_to_load_from_cache(repo, "tokenizer.json"), 20)
    assert turnloom.Glue(tokenizer=repo).tokens.backend.to_str() == first
    assert "is damaged" in caplog.text
