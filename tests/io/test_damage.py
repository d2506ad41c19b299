"""Cache files that were cut short, and small inputs that would swell."""

import gzip
import json
import os
import pickle
import pickletools
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import turnloom
from support import files_of, run_python, sample, serving_folder
from turnloom._samples import sample_folder
from turnloom.builders._readers.pickle_memo import has_sound_memo


@pytest.mark.parametrize("keep", [lambda size: 0, lambda size: size // 2, lambda size: size - 8])
def test_any_cache_file_that_is_cut_short_is_made_again(keep, toy, tmp_path, caplog):
    def run():
        talks = turnloom.load_dataset(
            "ubuntu-irc", data_files=f"{address}/train.json", split="train", cache_dir=cache, on_error="skip"
        )
        turnloom.build(talks, recipe, tmp_path / "out", overwrite=True)
        return turnloom.prepare(talks, recipe).to_list(), files_of(tmp_path / "out")

    site, cache = shutil.copytree(sample_folder("ubuntu-irc"), tmp_path / "site"), tmp_path / "cache"
    with (site / "train.json").open("a") as file:
        file.write("{}\n")
    recipe = turnloom.Addressee(tokenizer=toy)
    with serving_folder(site) as address:
        expected = run()
        assert run() == expected
        assert "is damaged" not in caplog.text
        cached = [path for path in cache.rglob("*") if path.is_file() and path.suffix not in ("", ".lock", ".used")]
        cached = [path for path in cached if path.parent.name not in (".leases", "inputs")]  # which hold no rows
        assert len(cached) == 7  # the download; text rows, their info, report and skipped records; tokens; inputs
        for path in cached:
            caplog.clear()
            os.truncate(path, keep(path.stat().st_size))
            assert run() == expected, path
            assert "is damaged, so it is made again" in caplog.text, path


def test_an_empty_split_and_what_users_mapped_are_no_damage(tmp_path, caplog):
    (tmp_path / "train.tsv").write_text("sentence\tlabel\nHi\t1\n")
    (tmp_path / "dev.tsv").write_text("sentence\tlabel\n")
    for _ in range(2):
        turnloom.load_dataset("glue/sst2", data_dir=tmp_path)["train"].map(lambda row: {"more": 1})
    assert "is damaged" not in caplog.text


def test_a_fetched_shard_that_is_cut_short_is_fetched_again(toy, tmp_path, monkeypatch):
    turnloom.build(sample("glue/mrpc"), turnloom.Glue(tokenizer=toy), tmp_path / "out", "tfrecord")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    with serving_folder(tmp_path) as address:
        for _ in range(2):
            assert len(list(turnloom.read_tfrecords(f"{address}/out"))) == 12
            os.truncate(*tmp_path.glob("cache/**/*.tfrecord"), 100)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_kernel_that_is_cut_short_is_compiled_again(suffix, tmp_path, monkeypatch, caplog):
    (tmp_path / "doubling.py").write_text("from turnloom._core.kernel import kernel\n@kernel\ndef f(x): return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    for run in range(3):
        assert __import__("doubling").f(2) == 4
        del sys.modules["doubling"]
        if not run:
            os.truncate(*tmp_path.rglob(f"*.{suffix}"), 30)
    assert caplog.text.count("is damaged") == 1


def test_a_huge_message_is_cut_and_counted(toy, tmp_path):
    messages = [{"id": 0, "user": "a", "text": "word " * 200_000}]
    messages += [{"id": number, "user": "b", "text": "yes", "reply_to": 0} for number in range(1, 4)]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    talks = turnloom.load_dataset("messages", data_files=tmp_path / "chat.json", split="train")
    assert [len(turns[0]) for turns in talks["utterances"]] == [50_000] * 3
    manifest = turnloom.build(talks, turnloom.Addressee(tokenizer=toy), tmp_path / "out")
    assert manifest["splits"]["train"]["truncated"]["messages over 50,000 characters"] == 1


SWELLING = {
    "personachat": "".join(f"{number} {'a' * 300}\t{'b' * 300}\n" for number in range(1, 500)),
    "ubuntu-v2": f"Context,Utterance,{','.join(f'Distractor_{n}' for n in range(700))}\n{'a' * 100_000}{',b' * 701}\n",
}


@pytest.mark.parametrize("corpus", SWELLING)
def test_a_record_that_repeats_its_text_past_the_limit_is_refused(corpus, tmp_path):
    (tmp_path / "train.txt").write_text(SWELLING[corpus])
    with pytest.raises(turnloom.InputError, match=r"line \d+: .* would hold over 64 MiB"):
        turnloom.load_dataset(corpus, data_files=tmp_path / "train.txt")


@pytest.mark.parametrize(("corpus", "start"), [("messages", b"PAR1"), ("dam-ids", b"\x80\x04")])
def test_a_file_that_unpacks_without_end_is_refused(corpus, start, tmp_path):
    (tmp_path / "data.gz").write_bytes(gzip.compress(start) + gzip.compress(bytes(16 << 20)) * 10)
    with pytest.raises(turnloom.InputError, match="unpacks to over 100 times its size"):
        turnloom.load_dataset(corpus, data_files=tmp_path / "data.gz")


@pytest.mark.parametrize("data", [b"\x80\x02]r\x00\x00\x00\x01.", b"]p16777216\n.", b"U\x01.]p+16_777_216\n."])
def test_a_pickle_with_a_huge_memo_index_is_refused(data, tmp_path):
    (tmp_path / "data.pkl").write_bytes(data)
    with pytest.raises(turnloom.InputError, match="numbers far more objects than it holds"):
        turnloom.load_dataset("dam-ids", data_files=tmp_path / "data.pkl")


_PLAIN = st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.just(np.arange(3)) | st.just("r" * 300)


@given(st.recursive(_PLAIN, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)), st.integers(0, 5))
def test_the_memo_check_walks_any_pickle_to_its_end(value, protocol):
    data = pickle.dumps(value, protocol)
    for written in (data, pickletools.optimize(data)):
        assert has_sound_memo(np.frombuffer(written, np.uint8))
        assert not has_sound_memo(np.frombuffer(written[:-1] + b"r\xff\xff\xff\x7f.", np.uint8))


def test_a_cached_kernel_runs_without_the_compiler(tmp_path):
    (tmp_path / "ones.py").write_text(
        "import sys, numpy as np\nfrom turnloom._core.kernel import kernel\n"
        "@kernel\ndef f(x): return np.exp(np.arange(x) * 0.0)\n"
        "print(f(2), 'numba.np.arraymath' in sys.modules)"
    )
    assert [run_python("ones.py", cwd=tmp_path).stdout for _ in range(2)] == ["[1. 1.] True\n", "[1. 1.] False\n"]
