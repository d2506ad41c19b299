"""The client's share of the processor time of a build on two Dask workers. docs/benchmarks.md has the method."""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from distributed import Client, LocalCluster
from measuring import workload

_JOBS = [
    ("mpc-bert", "ubuntu-irc", 50_000, "parquet"),
    ("mpc-bert", "chats", 1_000_000, "parquet"),
    ("ioi", "response", 300_000, "tfrecord"),
    ("focus-gpt2", "focus", 5000, "torch"),
]


def build(arguments: list[object], scratch: Path, victim: int | None = None) -> tuple[float, object]:
    """Its processor seconds and its shards' hashes. The victim is killed once the client has begun to cache tokens."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        places = ["--cache-dir", f"{folder}/cache", "-o", f"{folder}/out"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "turnloom", "build", *map(str, arguments), *places]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while victim and process.poll() is None and not any(Path(folder).glob("cache/*/encoded/*/spool-*")):
                time.sleep(0.01)
            if victim:
                os.kill(victim, signal.SIGKILL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        shards = json.loads(Path(folder, "out/manifest.json").read_bytes())["splits"]["train"]["shards"]
        return sum(after[:2]) - sum(before[:2]), shards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    parser.add_argument("--only", nargs="*", default=[job[1] for job in _JOBS], help="kinds of input")
    args = parser.parse_args()
    print("| job | client's seconds | workers' seconds | client's share | same bytes | with a worker killed |")
    print("|---" * 6 + "|")
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    for recipe, kind, size, format in (job for job in _JOBS if job[1] in args.only):
        folder = workload(args.workloads, args.inputs, kind, size)
        job = [recipe, "--data", next(folder.glob("reddit*" if kind == "chats" else "train*")), "--format", format]
        job += ["--vectors", folder / "vectors.txt"] if kind == "response" else []
        _, local = build(job, args.inputs)
        with LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster, Client(cluster) as client:
            job += ["--scheduler", cluster.scheduler_address]
            workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
            idle = sum(sum(worker.cpu_times()[:2]) for worker in workers)
            own, whole = build(job, args.inputs)
            theirs = sum(sum(worker.cpu_times()[:2]) for worker in workers) - idle
            _, killed = build(job, args.inputs, workers[0].pid)
        share = own / (own + theirs)
        print(
            f"| {recipe} on {kind} | {own:.1f} | {theirs:.1f} | {share:.0%} | {whole == local} | {killed == local} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
