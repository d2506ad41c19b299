"""The files beside an output of JSON lines with which LLaMA-Factory opens it."""

from collections.abc import Iterator, Sequence

from turnloom._core.recipe import SideFiles
from turnloom._formats.jsonl import JsonLines
from turnloom._formats.trainers import DATASET_INFO, dataset_info, in_sharegpt, needs_sharegpt
from turnloom._output.folder import Folder
from turnloom._output.shards import ShardPlan

_COPIES = "llamafactory/"


def is_its_file(path: str) -> bool:
    return path == DATASET_INFO or path.startswith(_COPIES)


def possible_files(plans: Sequence[ShardPlan]) -> list[str]:
    copies = [_copy_of(plan) for plan in _of_conversations(plans)]
    return [*copies, DATASET_INFO] if copies else []


def side_files(plans: Sequence[ShardPlan], folder: Folder) -> SideFiles:
    """Once the shards are written. A split that it cannot read as it is gets a copy in its own layout."""

    def lines(plan: ShardPlan) -> Iterator[bytes]:
        for shard in range(plan.shards):
            with folder.open(plan.path(shard)) as stream:
                yield from stream

    plans = _of_conversations(plans)
    copied = {plan.split: plan for plan in plans if plan.shards > 1 or needs_sharegpt(lines(plan))}
    info = dataset_info({own.split: _copy_of(own) if own.split in copied else own.path(0) for own in plans}, copied)
    files: SideFiles = {DATASET_INFO: lambda sink: sink.write(info)} if plans else {}
    for plan in copied.values():
        files[_copy_of(plan)] = lambda sink, plan=plan: sink.writelines(in_sharegpt(lines(plan)))  # type: ignore[misc]
    return files


def _of_conversations(plans: Sequence[ShardPlan]) -> list[ShardPlan]:
    return [plan for plan in plans if isinstance(plan.format, JsonLines) and plan.format.turn_columns and plan.rows]


def _copy_of(plan: ShardPlan) -> str:
    return f"{_COPIES}{plan.split}.jsonl"
