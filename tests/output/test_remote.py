"""Object stores and clusters, all on 127.0.0.1."""

import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import fsspec
import pytest
from distributed import Client, LocalCluster, get_task_stream

import turnloom
from support import assert_same_arrays, files_of, objects, run_examples, sample, write_json_lines
from turnloom._output import shards


def test_s3_in_and_out(s3, cli, tmp_path, monkeypatch):
    command, write_rows, written = ["build", "mpc-bert", "--num-shards", 2, "--num-proc", 1], shards.write_rows, []
    remote = [*command, "--data", "s3://bucket/in", "-o", "s3://bucket/out"]

    def failing_once(*arguments):
        written.append(arguments[1])
        if len(written) == 4:
            raise OSError("the connection was lost")
        return write_rows(*arguments)

    assert cli(*command, "--sample", "-o", tmp_path).status == 0
    monkeypatch.setattr(shards, "write_rows", failing_once)
    assert (cli(*remote).status, cli(*remote).status, len(written)) == (2, 0, 5)
    assert objects(s3, "bucket/out") == files_of(tmp_path)
    assert (cli("verify", "s3://bucket/out").status, cli(*remote).status) == (0, 2)
    assert cli("show", "s3://bucket/out").out == cli("show", tmp_path).out
    assert_same_arrays(*(next(iter(turnloom.stream(out, batch_size=9))) for out in ("s3://bucket/out", tmp_path)))
    assert (
        len(list(turnloom.load_dataset("ubuntu-irc", data_files="s3://bucket/in/tr*", split="train", streaming=True)))
        == 17
    )
    assert cli(*remote, "--overwrite", "--format", "arrow").status == 0
    assert not s3.glob("bucket/out/data/*.parquet")


def test_any_executor_writes_to_s3(s3, tmp_path):
    talks, recipe = sample("ubuntu-irc"), turnloom.MpcBert()
    turnloom.build(talks, recipe, tmp_path, "tfrecord", num_shards=2)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        options = fsspec.config.conf["s3"]
        turnloom.build(
            talks, recipe, "s3://bucket/pool", "tfrecord", num_shards=2, executor=executor, storage_options=options
        )
    assert objects(s3, "bucket/pool") == files_of(tmp_path)


@pytest.fixture(scope="module")
def dask():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_the_manuals_examples(s3, dask, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scheduler = [("tcp://scheduler:8786", dask.scheduler.address)]
    run_examples("docs/remote.md", cli, scheduler, between=("## Object stores", None))
    assert files_of(tmp_path / "rows") == files_of(tmp_path / "more-rows")


def test_a_dask_cluster_cuts_the_chats_of_a_users_class(dask, tmp_path):
    class Forum(turnloom.builders.RedditBuilder):
        corpus = "forum"

    comments = [
        {"id": f"c{at}", "link_id": f"t3_p{at // 4}", "parent_id": f"t1_c{at - 1}" if at % 4 else f"t3_p{at // 4}"}
        | {"author": f"u{at % 3}", "body": f"comment {at}", "created_utc": 1700000000 + at}
        for at in range(40)
    ]
    path = write_json_lines(tmp_path / "comments.jsonl", comments)
    with get_task_stream(dask) as done:
        found = turnloom.load_dataset(
            Forum, data_files=path, cache_dir=tmp_path, executor=dask.get_executor(pure=False)
        )
    assert any(str(task["key"]).startswith("_task") for task in done.data)
    assert found["train"].to_list() == turnloom.load_dataset(Forum, data_files=path)["train"].to_list() != []


def test_a_dask_cluster_gives_the_same_bytes_though_a_worker_is_killed(dask, cli, tmp_path):
    command = ["build", "mpc-bert", "--sample", "--split", "train", "--dupe-factor", 400, "--num-shards", 24]
    assert cli(*command, "-o", tmp_path / "local").status == 0
    command += ["--cache-dir", tmp_path / "cache"]  # so that the workers parse and tokenize too
    victim = next(iter(dask.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as background:
        running = background.submit(cli, *command, "--scheduler", dask.scheduler.address, "-o", tmp_path / "killed")
        while not running.done() and not list(tmp_path.glob("killed/data/*")):
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        assert len(list(tmp_path.glob("killed/data/*"))) < 24
        assert running.result().status == 0
    assert files_of(tmp_path / "killed") == files_of(tmp_path / "local")
