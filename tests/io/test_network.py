"""Downloads and streams against servers on 127.0.0.1 that fail."""

import gzip
import hashlib
import http.server
import io
import json
import random
import zipfile

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from flaky_server import serving_badly
from support import assert_same_arrays, sample, serving
from turnloom._io.storage import filesystem
from turnloom.builders._base.checksums import SHA256
from turnloom.builders._base.inputs import Finder

IMPATIENT = {"client_kwargs": {"timeout": aiohttp.ClientTimeout(sock_read=0.3)}}
LINES = "".join(f"1\tquestion {number}\t{random.Random(number).random()}\n" for number in range(9000)).encode()
BAD_DAYS = [[503, None], ["cut", None], ["stall", 502, None], ["silent", 429, "cut", None]]


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    (folder / "train.txt").write_bytes(LINES)
    (folder / "train.txt.gz").write_bytes(gzip.compress(LINES))
    with zipfile.ZipFile(folder / "train.zip", "w") as archive:
        archive.writestr("train.txt", LINES)
    return folder


def replies(address, cache, streaming=False, options=IMPATIENT):
    arguments = {"split": "train", "cache_dir": cache, "streaming": streaming, "storage_options": options}
    rows = turnloom.load_dataset("ubuntu-v1", data_files=address, **arguments)
    return [turns[-1] for batch in rows.iter(1000) for turns in batch["utterances"]]


EXPECTED = [line.split("\t")[2] for line in LINES.decode().splitlines()]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize(
    ("name", "faults"), [*zip(["train.txt", "train.zip", "train.txt.gz", "train.txt"], BAD_DAYS, strict=True)]
)
def test_a_corpus_arrives_whole(name, faults, ranges, streaming, site, tmp_path):
    with serving_badly(site, faults, ranges) as address:
        assert replies(f"{address}/{name}", tmp_path, streaming) == EXPECTED


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_download_goes_on_from_its_byte(fault, site, tmp_path):
    log = []
    with serving_badly(site, [fault], log=log) as address:  # no response is ever whole
        assert replies(f"{address}/train.txt", tmp_path) == EXPECTED
    starts = [request.start for request in log if request.method == "GET"]
    assert starts == sorted(starts)
    assert starts[-1] > len(LINES) // 2


def test_only_silence_has_a_limit(site, tmp_path, monkeypatch):
    monkeypatch.setattr("aiohttp.client.DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.3))  # in truth five minutes
    log, options = [], {"headers": {"X-Key": "mine"}}
    with serving_badly(site, log=log, pause=0.05) as address:
        assert replies(f"{address}/train.txt", tmp_path, options=options) == EXPECTED
    assert [(request.method, request.headers["X-Key"]) for request in log] == [("HEAD", "mine"), ("GET", "mine")]


@pytest.mark.parametrize(
    ("fault", "words"),
    [(503, "answered 503, in 6 attempts"), ("silent", "stayed silent"), (403, "answered 403. Check your access")],
)
def test_a_server_that_never_works_is_named_with_the_cause(fault, words, site, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("turnloom._io.network.SILENCE_SECONDS", 0.05)
    with serving_badly(site, [fault]) as address, pytest.raises(turnloom.InputError, match=words) as raised:
        replies(f"{address}/train.txt?key=secret", tmp_path, options=None)
    assert "secret" not in str(raised.value) + caplog.text


@pytest.mark.parametrize("format", ["parquet", "arrow", "tfrecord", "torch"])
@pytest.mark.parametrize(
    ("faults", "ranges"), [([None, 503, "cut"], True), ([None], False), ([503, "cut", None], False)]
)
def test_an_output_is_streamed_whole(faults, ranges, format, toy, tmp_path):
    turnloom.build(sample("ubuntu-irc"), turnloom.MpcBert(tokenizer=toy), tmp_path, format, num_shards=2)
    with serving_badly(tmp_path, faults, ranges) as address:
        found = list(turnloom.stream(address, batch_size=50, storage_options=IMPATIENT))
    for batch, expected in zip(found, turnloom.stream(tmp_path, batch_size=50), strict=True):
        assert_same_arrays(batch, expected)


def test_an_output_on_a_failing_server_is_not_called_damaged(toy, tmp_path, cli):
    turnloom.build(sample("glue/mrpc"), turnloom.Glue(tokenizer=toy), tmp_path)
    with serving_badly(tmp_path, [503]) as address:
        assert "could not be read: the server answered 503" in cli("verify", address).err
    with serving_badly(tmp_path, [None, None, 503]) as address:
        assert cli("verify", address).status == 0
        batches = turnloom.stream(address, batch_size=5)
    with pytest.raises(turnloom.OutputError, match=r"could not be read: Cannot connect.*try again"):
        next(iter(batches))


def test_two_versions_of_a_file_are_never_spliced(site):
    with serving_badly(site, ["cut"]) as address:
        fs, path = filesystem(f"{address}/train.txt")
        with fs.open(path) as stream:
            (site / "train.txt").write_bytes(LINES[::-1])
            with pytest.raises(OSError, match="changed on the server"):
                stream.read()


@pytest.mark.parametrize("ranges", [True, False])
def test_any_reads_and_seeks_give_the_files_bytes(ranges, tmp_path):
    data = random.Random(0).randbytes(3 << 20)
    (tmp_path / "data").write_bytes(data)
    (tmp_path / "empty").touch()

    @settings(max_examples=15)
    @given(st.lists(st.tuples(st.integers(0, 200), st.sampled_from([0, 1, 70_000, -1])), max_size=4))
    def check(steps):
        with fs.open(path) as remote, io.BytesIO(data) as local:
            for place, size in steps:
                assert remote.seek(place * 16_001) == local.seek(place * 16_001)
                assert remote.read(size) == local.read(size)
            assert remote.seek(-4, io.SEEK_END) == len(data) - 4

    with serving_badly(tmp_path, ["cut", None, 503], ranges) as address:
        fs, path = filesystem(f"{address}/data")
        check()
        assert fs.cat_file(f"{address}/empty") == b""


@pytest.mark.parametrize("status", [403, 404, 410, 503])
def test_an_earlier_copy_stands_in_only_while_the_server_is_in_trouble(status, site, tmp_path):
    with serving_badly(site) as address:
        port = int(address.rpartition(":")[2])
        assert replies(f"{address}/train.txt", tmp_path) == EXPECTED
    with serving_badly(site, [status], port=port):
        if status == 503:
            assert replies(f"{address}/train.txt", tmp_path) == EXPECTED
        else:
            with pytest.raises(turnloom.InputError, match=r"train\.txt (was not found|could not be read)"):
                replies(f"{address}/train.txt", tmp_path)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_published_hash_is_checked(streaming, site, tmp_path, monkeypatch):
    with serving_badly(site) as address:
        monkeypatch.setitem(SHA256, f"{address}/train.txt", hashlib.sha256(LINES).hexdigest())
        (site / "train.txt").write_bytes(LINES.replace(b"question", b"questiom"))
        with pytest.raises(turnloom.InputError, match="not the file that was published"):
            replies(f"{address}/train.txt", tmp_path, streaming)
        (site / "train.txt").write_bytes(LINES)
        assert replies(f"{address}/train.txt", tmp_path, streaming) == EXPECTED


def test_every_published_hash_is_of_an_address_that_a_corpus_downloads(monkeypatch):
    class Asked(Exception):
        pass

    def ask(self, requests):
        raise Asked(*(request.address for request in requests))

    monkeypatch.setattr(Finder, "splits", ask)
    addresses = set()
    for corpus in ["personachat", "xnli/zh", *(f"glue/{task}" for task in turnloom.builders.GlueBuilder._variants)]:
        with pytest.raises(Asked) as asked:
            turnloom.load_dataset(corpus)
        addresses |= set(asked.value.args)
    assert {address.rpartition("/")[2] for address in addresses ^ SHA256.keys()} == {"QQP-clean.zip", "XNLI-MT-1.0.zip"}


def test_an_address_that_gives_no_version_is_fetched_again():
    answers = ["Yes."]

    class Export(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(json.dumps({"question": "Tea?", "answer": answers[-1]}).encode())

    with serving(Export) as address:
        for answer in ("Yes.", "Never."):
            answers.append(answer)
            talks = turnloom.load_dataset("conversations", data_files=f"{address}/faq.json", split="train")
            assert talks[0]["utterances"][1] == answer
