"""Running a build's shards on local threads, or on any executor."""

import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any

import datasets

from turnloom._output.folder import Folder
from turnloom._output.shards import ShardPlan, write_shard

Receipt = dict[str, Any]


def write_shards(
    build: str, plans: Sequence[ShardPlan], folder: Folder, threads: int, executor: Executor | None
) -> dict[str, Receipt]:
    """Each shard's receipt, by its path."""
    with datasets.utils.tqdm(total=sum(plan.rows for plan in plans), unit=" rows", desc="Writing") as bar:
        if executor is None:
            return _locally(build, plans, folder, threads, bar.update)
        shared = [_shared(plan, folder) for plan in plans]
        futures = [executor.submit(write_shard, build, plan, shard, folder) for plan, shard in _tasks(shared)]
        return _gathered(futures, bar.update)


def _tasks(plans: Sequence[ShardPlan]) -> list[tuple[ShardPlan, int]]:
    return [(plan, shard) for plan in plans for shard in range(plan.shards)]


def _locally(
    build: str, plans: Sequence[ShardPlan], folder: Folder, threads: int, advance: Callable[[int], object]
) -> dict[str, Receipt]:
    tasks, stopping = _tasks(plans), threading.Event()

    def progress(rows: int) -> None:
        if stopping.is_set():  # after Ctrl-C or another shard's failure, do not finish a long shard first
            raise CancelledError
        advance(rows)

    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [
                pool.submit(write_shard, build, plan, shard, folder, _threads_for(plan, shard, threads), progress)
                for plan, shard in tasks
            ]
            return _gathered(futures, lambda rows: None)
        finally:
            stopping.set()


def _threads_for(plan: ShardPlan, shard: int, threads: int) -> int:
    """The last shards, which are fewer than the threads, share them all."""
    last = plan.shards % threads
    return threads // last if shard >= plan.shards - last else 1


def _gathered(futures: list[Future[Receipt]], advance: Callable[[int], object]) -> dict[str, Receipt]:
    receipts = {}
    try:
        for future in as_completed(futures):
            receipt = future.result()
            receipts[receipt["path"]] = receipt
            advance(receipt["rows"])
    finally:
        for future in futures:
            future.cancel()
    return receipts


def _shared(plan: ShardPlan, folder: Folder) -> ShardPlan:
    """Put the encoded rows beside the output, the one place that every worker is known to reach."""
    for source in plan.sources:
        if not folder.exists(source.shared_name):
            with source.path.open("rb") as encoded, folder.create(source.shared_name) as sink:
                shutil.copyfileobj(encoded, sink, 1 << 20)
    return replace(plan, output=folder)
