"""Which rank a stream serves. A trainer may start the process group long after the stream was made."""

from dataclasses import dataclass, replace
from typing import Any

from turnloom._core.options import check_count
from turnloom._training.steps import Slicing
from turnloom.errors import SettingsError


@dataclass(frozen=True)
class Ranks:
    """`single_rank` is the slicing without any other. `rank` and `world_size` are as the user gave them."""

    single_rank: Slicing
    rank: int | None
    world_size: int | None

    def __post_init__(self) -> None:
        check_count("batch_size", self.single_rank.batch_size or 0)
        check_count("world_size", self.world_size)
        check_count("rank", self.rank, minimum=0)
        slicing = self._for_the_group()
        if self.world_size or slicing.world_size > 1:
            _check_lanes(slicing)

    def slicing(self) -> Slicing:
        """For the process group as it is now."""
        slicing = self._for_the_group()
        _check_lanes(slicing)
        return slicing

    def for_scoring(self, in_order: bool) -> "Ranks":
        plain: dict[str, Any] = {"groups": False, "lanes": None, "drop_last": False} if in_order else {}
        return replace(self, single_rank=replace(self.single_rank, first_come=True, **plain))

    def _for_the_group(self) -> Slicing:
        import torch.distributed

        rank, world_size = self.rank, self.world_size
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            world_size = torch.distributed.get_world_size() if world_size is None else world_size
            rank = torch.distributed.get_rank() if rank is None and world_size > 1 else rank
        world_size = world_size or 1
        if (rank is None and world_size > 1) or (rank or 0) >= world_size:
            raise SettingsError(f"rank must be given, and below world_size ({world_size}), but it is {rank}.")
        return replace(self.single_rank, rank=rank or 0, world_size=world_size)


def _check_lanes(slicing: Slicing) -> None:
    if slicing.lanes and slicing.lanes % slicing.world_size:
        raise SettingsError(
            f"{slicing.world_size} ranks cannot share {slicing.lanes} lanes evenly. Make lanes a multiple of every "
            "number of ranks that you may use."
        )
    if slicing.lanes and slicing.global_size % slicing.lanes:
        raise SettingsError(
            f"A global batch of {slicing.global_size} rows cannot come evenly from {slicing.lanes} lanes. "
            "Make batch_size times the number of ranks a multiple of lanes."
        )
