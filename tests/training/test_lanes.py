import functools
import shutil

import pytest
from fsspec.implementations.local import LocalFileOpener

import turnloom
from flaky_server import serving_badly
from support import CHAT_TOKENIZER, ROOT, global_batches, number_in, numbered_talks, ranks_of, sample, unpadded

FORMATS = ["parquet", "arrow", "tfrecord", "torch"]


@pytest.fixture(scope="module")
def outputs(toy, tmp_path_factory):
    folder, recipe = tmp_path_factory.mktemp("lanes"), turnloom.Addressee(tokenizer=toy, max_seq_length=32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("turnloom._formats.base.Format.block_rows", 10)
        for format in FORMATS:
            turnloom.build(numbered_talks(range(409)), recipe, folder / format, format, num_shards=3)
    return folder


def numbers(batches):
    return [number_in(row["input_sents"]) for batch in batches for row in batch]


@pytest.mark.parametrize("format", FORMATS)
def test_any_ranks_that_divide_the_lanes_get_the_same_batches_of_every_row(format, outputs):
    opened = functools.partial(turnloom.stream, outputs / format, lanes=8)
    expected = unpadded(opened(batch_size=16))
    assert expected == unpadded(turnloom.stream(outputs / "parquet", lanes=8, batch_size=16))
    assert global_batches(ranks_of(opened, 16, 4))[0] == expected
    stored = unpadded(turnloom.stream(outputs / format, batch_size=409, shuffle=False))[0]
    assert sorted((row for batch in expected for row in batch), key=lambda row: numbers([[row]])) == stored
    assert len({number // 137 for number in numbers(expected[:1])}) > 1  # shards mix
    assert len({number // 10 for number in numbers(expected[:1])}) >= 7  # and so do blocks


def test_each_epoch_deals_other_rows_to_a_rank(outputs):
    batches = turnloom.stream(outputs / "parquet", lanes=8, batch_size=2, rank=3, world_size=8)
    assert set(numbers(unpadded(batches))) != set(numbers(unpadded(batches)))


@pytest.mark.parametrize("format", ["arrow", "tfrecord"])  # the footers of so small a Parquet file outweigh its rows
def test_one_rank_of_eight_reads_under_a_quarter(format, outputs, monkeypatch):
    sizes = []

    def read(file, *size):
        data = file.f.read(*size)
        sizes.append(len(data) * ("/data/" in file.path))
        return data

    monkeypatch.setattr(LocalFileOpener, "read", read)
    list(turnloom.stream(outputs / format, lanes=32, batch_size=4, rank=5, world_size=8))
    assert 1 / 8 < sum(sizes) / sum(path.stat().st_size for path in (outputs / format / "data").iterdir()) < 1 / 4


@pytest.mark.parametrize(("format", "ranges"), [("parquet", True), ("tfrecord", True), ("arrow", False)])
def test_over_a_bad_connection(format, ranges, outputs):
    options = {"lanes": 8, "batch_size": 2, "rank": 1, "world_size": 8}
    with serving_badly(outputs, [None, 503, None, None, "cut"] if ranges else (), ranges) as address:
        remote = unpadded(turnloom.stream(f"{address}/{format}", **options))
    assert remote == unpadded(turnloom.stream(outputs / format, **options))


def test_on_s3_and_with_ragged_rows(s3, tmp_path):
    turnloom.build(sample("focus"), turnloom.Chat(tokenizer=CHAT_TOKENIZER), "s3://bucket/lanes", "arrow", num_shards=2)
    dealt, plain = (turnloom.stream("s3://bucket/lanes", batch_size=2, lanes=lanes) for lanes in (2, None))
    assert sorted(repr(row) for batch in unpadded(dealt) for row in batch) == sorted(
        repr(row) for batch in unpadded(plain) for row in batch
    )


def test_the_first_releases_parquet_has_lanes_and_a_damaged_shard_is_named(outputs, tmp_path):
    stored = ROOT / "tests/stored/format-1/parquet"
    assert len(list(turnloom.stream(stored, batch_size=2, lanes=2))) == len(turnloom.stream(stored, batch_size=2))
    shard = next(shutil.copytree(outputs / "tfrecord", tmp_path / "out").glob("data/*-00001-*"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(turnloom.OutputError, match=shard.name):
        list(turnloom.stream(tmp_path / "out", batch_size=8, lanes=8))


def test_what_lanes_cannot_do_is_refused(outputs, toy, tmp_path):
    talks, stored = numbered_talks(range(4)), ROOT / "tests/stored/format-1"
    turnloom.build(talks, turnloom.CrossEncoder(tokenizer=toy), tmp_path)
    for arguments, options, message in [
        ([outputs / "arrow"], {"rank": 0, "world_size": 3}, "3 ranks cannot share 8 lanes"),
        ([outputs / "arrow"], {"batch_size": 12}, "12 rows cannot come evenly"),
        ([stored / "tfrecord-gzip"], {}, "compressed as a whole"),
        ([stored / "arrow"], {}, "does not record where its blocks are"),
        ([talks, turnloom.Speaker(tokenizer=toy)], {}, "for a finished output"),
        ([tmp_path], {"group_by_length": True}, "would part them"),
    ]:
        with pytest.raises(turnloom.SettingsError, match=message):
            len(turnloom.stream(*arguments, **{"batch_size": 8, "lanes": 8} | options))
