"""`turnloom.stream`: from its arguments to a feed, a slicing and a padding."""

import logging
import os
from typing import Any, Literal

from turnloom._core.columns import are_text, check_are_tensors, tensor_columns
from turnloom._core.options import check_count
from turnloom._core.recipe import Recipe
from turnloom._engine.kept import output_columns
from turnloom._engine.mixture import Mixture
from turnloom._engine.padding import Padding, check_has_lengths
from turnloom._engine.settings import warn_of_settings
from turnloom._engine.sources import sources_of, split_names
from turnloom._engine.splits import Data
from turnloom._formats.torch import require_torch
from turnloom._io.storage import PathLike, StorageOptions
from turnloom._output.manifest import Output
from turnloom._training.feeds import CachedFeed, Feed, RawFeed
from turnloom._training.finished import FinishedFeed
from turnloom._training.lanes import LanesFeed
from turnloom._training.ranks import Ranks
from turnloom._training.steps import Slicing
from turnloom._training.stream import Stream
from turnloom.errors import SettingsError

_log = logging.getLogger("turnloom")


def stream(
    data: Data | Mixture | PathLike,
    recipe: Recipe | None = None,
    *,
    batch_size: int,
    shuffle: bool = True,
    seed: int | None = None,
    num_workers: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    drop_last: bool = False,
    split: str | None = None,
    config_name: str | None = None,
    persistent_workers: bool = False,
    multiprocessing_context: Any = None,
    cache_dir: PathLike | None = None,
    storage_options: StorageOptions = None,
    revision: str | None = None,
    padding: Literal["longest"] | None = None,
    pad_to_multiple_of: int | None = None,
    group_by_length: bool = False,
    lanes: int | None = None,
) -> Stream:
    """Make batches of torch tensors, with masks and negatives drawn afresh for each epoch.

    Rows that are only text, as those of `bi-encoder` and `preference` are, come as lists.

    Args:
        data: A `Dataset`, an `IterableDataset`, a dict of them, or what `mix` returns. With no recipe, a finished
            output: a folder, an fsspec address or a Hub repository.
        recipe: Such as `turnloom.MpcBert()`.
        batch_size: Rows in a batch of one rank.
        shuffle: Give each epoch an order of its own.
        seed: Replaces the recipe's.
        num_workers: Processes that assemble rows. They change no batch.
        rank, world_size: By default, those that `torch.distributed` has when a pass starts.
        drop_last: Leave out a last, short batch.
        split: Which of several splits. By default, `train`.
        config_name: Which output of a Hub repository.
        persistent_workers, multiprocessing_context: As for torch's `DataLoader`.
        cache_dir: Where token rows are cached. By default, where `load_dataset` cached the corpus.
        storage_options: For the file system of a finished output.
        revision: A branch, tag or commit of a Hub repository. The stream stays on the commit that it opened.
        padding: With "longest", cut token columns of fixed width to the batch's longest row.
        pad_to_multiple_of: Round a batch's widths up to a multiple of this.
        group_by_length: Put rows of like length into one global batch.
        lanes: Deal a finished output to so many lanes, of which each rank reads only its own.

    Example:
        for batch in turnloom.stream(talks, turnloom.MpcBert(), batch_size=32):
            loss = model(**batch)
    """
    require_torch()
    check_count("num_workers", num_workers, minimum=0)
    check_count("seed", seed, minimum=-(1 << 63))
    check_count("pad_to_multiple_of", pad_to_multiple_of)
    check_count("lanes", lanes)
    if padding not in (None, "longest"):
        raise SettingsError(f'padding must be "longest", or None for the recipe\'s own widths, not {padding!r}.')
    sharing = Ranks(Slicing(batch_size, 0, 1, drop_last, bool(group_by_length), lanes), rank, world_size)
    feed: Feed
    if recipe is None and isinstance(data, str | os.PathLike):
        output = Output.at(data, storage_options, config_name, revision)
        _warn_of_unused("a finished output is only read", num_workers=num_workers, cache_dir=cache_dir)
        feed = _finished_feed(output, output.choose_split(split), seed, shuffle, sharing.single_rank)
    elif recipe is None or isinstance(data, str | os.PathLike):
        raise SettingsError("Pass a dataset and a recipe, or the address of a finished output and no recipe.")
    elif lanes:
        raise SettingsError("lanes is for a finished output. Leave it out: over a Dataset, a rank makes only its rows.")
    else:
        reading = {"config_name": config_name, "revision": revision, "storage_options": storage_options}
        _warn_of_unused("the data is no finished output", **reading)
        feed = _assembling_feed(data, recipe, split, seed, shuffle, cache_dir)
    if padding or group_by_length:
        check_has_lengths(feed.columns, "group_by_length" if group_by_length else 'padding="longest"')
    if not padding and not any(column.width_name for column in tensor_columns(feed.columns)):
        idle = {"group_by_length": group_by_length, "pad_to_multiple_of": pad_to_multiple_of}
        _warn_of_unused('every batch has the same width; add padding="longest"', **idle)
    workers = {"persistent_workers": persistent_workers, "multiprocessing_context": multiprocessing_context}
    if not num_workers:
        _warn_of_unused("num_workers is 0", **workers)
    loading = {"num_workers": num_workers, **workers} if num_workers and feed.assembles else None
    return Stream(feed, sharing, loading, Padding(bool(padding), pad_to_multiple_of or 1))


def _finished_feed(output: Output, split: str, seed: int | None, shuffle: bool, slicing: Slicing) -> Feed:
    seed = int(output.manifest["recipe"]["settings"]["seed"] if seed is None else seed)
    if slicing.lanes and slicing.groups and output.manifest["splits"][split]["unit"]:
        raise SettingsError(
            "group_by_length keeps a context's candidates together, and lanes would part them. Use one of the two."
        )
    return (
        LanesFeed(output, split, seed, shuffle, slicing.lanes)
        if slicing.lanes
        else FinishedFeed(output, split, seed, shuffle, keeps_units=slicing.groups)
    )


def _assembling_feed(
    data: Data | Mixture, recipe: Recipe, split: str | None, seed: int | None, shuffle: bool, cache_dir: PathLike | None
) -> Feed:
    if split is None:
        names = split_names(data)
        split = names[0] if len(names) == 1 else "train"
    (sources,) = sources_of(data, recipe, split, cache_dir)
    if not are_text(columns := output_columns(sources.first.recipe)):
        check_are_tensors(columns, "Cast it, or use turnloom.prepare.")
    idle = {"dupe_factor": "a stream draws afresh for each epoch"}
    idle |= {} if shuffle == recipe.shuffle else {"shuffle": "stream has its own"}
    warn_of_settings(sources.first.recipe, idle, sources.first.title)
    return (RawFeed if sources.is_stream else CachedFeed)(sources, recipe.seed if seed is None else int(seed), shuffle)


def _warn_of_unused(reason: str, **arguments: object) -> None:
    for name in filter(arguments.get, arguments):
        _log.warning("%s has no effect, since %s.", name, reason)
