"""Measure what padding, packing and lanes buy, and the stream beside Grain. docs/benchmarks.md has the method."""

import argparse
import functools
import itertools
import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import datasets
import psutil
import torch
import transformers

import turnloom

Batch: TypeAlias = Mapping[str, Any]

_BERT = "google/bert_uncased_L-2_H-128_A-2"
_CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
_VIEWS = ("mlm_nsp", "ar_msr_pcd", "msur", "snd")
_LONGEST: dict[str, Any] = {"padding": "longest"}
_GROUPED: dict[str, Any] = {"padding": "longest", "group_by_length": True}


def bert(talks: datasets.Dataset, repeats: int) -> None:
    model = transformers.AutoModel.from_pretrained(_BERT).train()

    def loss(batch: Batch) -> torch.Tensor:
        views = ([batch[f"{name}_{view}"] for name in ("input_ids", "input_mask", "segment_ids")] for view in _VIEWS)
        return torch.stack([model(*view).last_hidden_state.square().mean() for view in views]).sum()

    def real(batch: Batch) -> torch.Tensor:
        return torch.cat([batch[f"input_mask_{view}"] for view in _VIEWS], dim=1)

    cases = {"fixed width": {}, "longest": _LONGEST, "longest and grouped": _GROUPED}
    recipe = turnloom.MpcBert(tokenizer=_BERT)
    streams = {name: turnloom.stream(talks, recipe, batch_size=32, **options) for name, options in cases.items()}
    _report_tokens("mpc-bert", streams, loss, real, 12 * repeats)


def chat(talks: datasets.Dataset, repeats: int) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(_CHAT, dtype=torch.float32).train()

    def real(batch: Batch) -> torch.Tensor:
        if "position_ids" not in batch:
            return torch.as_tensor(batch["attention_mask"])
        is_inside = batch["position_ids"] > 0
        return torch.as_tensor(is_inside | is_inside.roll(-1, dims=1))  # and the first token before each

    def opened(batch_size: int, max_length: int = 2048, packing: bool = False, **options: Any) -> turnloom.Stream:
        recipe = turnloom.Chat(tokenizer=_CHAT, max_length=max_length, packing=packing)
        return turnloom.stream(talks, recipe, batch_size=batch_size, **options)

    streams = {
        "8 rows": opened(8),
        "8 rows, grouped": opened(8, group_by_length=True),
        "1 packed row of 2,048": opened(1, packing=True),
        "4 packed rows of 512": opened(4, 512, packing=True),
    }
    _report_tokens("chat", streams, lambda batch: model(**batch, use_cache=False).loss, real, 2 * repeats)


def _report_tokens(
    recipe: str,
    streams: Mapping[str, turnloom.Stream],
    loss: Callable[[Batch], Any],
    real: Callable[[Batch], torch.Tensor],
    steps: int,
) -> None:
    """The streams take their steps in turn, so that a drift in the machine's speed meets them all."""
    tokens, seconds = dict.fromkeys(streams, 0), dict.fromkeys(streams, 0.0)
    for step, batches in enumerate(itertools.islice(zip(*streams.values(), strict=False), steps + 1)):
        for name, batch in zip(streams, batches, strict=True):
            started = time.perf_counter()
            loss(batch).backward()
            if step:  # the first warms up
                seconds[name] += time.perf_counter() - started
                tokens[name] += int(real(batch).sum())
    rates = {name: tokens[name] / seconds[name] for name in streams}
    print("\n| recipe | batches | real positions | real tokens a second | ratio |\n" + "|---" * 5 + "|")
    for name, stream in streams.items():
        stream.set_epoch(0)
        found, positions = map(sum, zip(*((int(mask.sum()), mask.numel()) for mask in map(real, stream)), strict=True))
        ratio = rates[name] / next(iter(rates.values()))
        print(f"| `{recipe}` | {name} | {found / positions:.1%} | {rates[name]:,.0f} | {ratio:.2f} |", flush=True)


def grain(talks: datasets.Dataset, repeats: int) -> None:
    from grain import MapDataset, ReadOptions

    recipe, half = turnloom.MpcBert(), len(talks) // 2
    batches = turnloom.stream(talks, recipe, batch_size=64)
    arrays = ({name: tensor.numpy() for name, tensor in batch.items()} for batch in batches)
    rows = [dict(zip(batch, row, strict=True)) for batch in arrays for row in zip(*batch.values(), strict=True)]
    shuffled = MapDataset.source(rows).shuffle(seed=0).batch(64)
    both = turnloom.mix({"a": talks.take(half), "b": talks.skip(half)}, {"a": 3, "b": 1})
    loaders = {
        "Grain, with no threads": shuffled.to_iter_dataset(ReadOptions(num_threads=0, prefetch_buffer_size=0)),
        "Grain, as it comes": shuffled.to_iter_dataset(),
        "`turnloom.stream`": batches,
        "weighted, longest, to multiples of 8, grouped": turnloom.stream(
            both, recipe, batch_size=64, pad_to_multiple_of=8, **_GROUPED
        ),
    }
    rates = _median_rates(loaders, repeats)
    best = max(rate for name, rate in rates.items() if "Grain" in name)
    print("\n| loader | rows a second | ratio |\n|---|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / best:.2f} |", flush=True)


def lanes(talks: datasets.Dataset, repeats: int) -> None:
    print("\n| format | reader | rows a second | ratio | bytes read |\n" + "|---" * 5 + "|")
    for format in ("parquet", "tfrecord"):
        with tempfile.TemporaryDirectory() as output:
            manifest = turnloom.build(talks, turnloom.MpcBert(dupe_factor=2), output, format)
            size = sum(shard["bytes"] for shard in manifest["splits"]["train"]["shards"])
            opened = functools.partial(turnloom.stream, output, batch_size=32)
            streams = {
                "alone": opened(),
                "one of 8": opened(rank=3, world_size=8),
                "alone, 32 lanes": opened(lanes=32),
                "one of 8, 32 lanes": opened(rank=3, world_size=8, lanes=32),
                "the same, longest and grouped": opened(rank=3, world_size=8, lanes=32, **_GROUPED),
            }
            rates = _median_rates(streams, repeats)
            for name, stream in streams.items():
                before = psutil.Process().io_counters().read_chars
                _rate(stream)
                share = (psutil.Process().io_counters().read_chars - before) / size
                ratio = rates[name] / rates["alone"]
                print(f"| {format} | {name} | {rates[name]:,.0f} | {ratio:.2f} | {share:.0%} |", flush=True)


def _median_rates(loaders: Mapping[str, Iterable[Batch]], repeats: int) -> dict[str, float]:
    rounds = [{name: _rate(loader) for name, loader in loaders.items()} for _ in range(repeats)]
    return {name: statistics.median(rates[name] for rates in rounds) for name in loaders}


def _rate(batches: Iterable[Batch]) -> float:
    started = time.perf_counter()
    rows = sum(len(batch["cls_positions"]) for batch in batches)
    return rows / (time.perf_counter() - started)


def main() -> None:
    suites = {suite.__name__: suite for suite in (bert, chat, grain, lanes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with IRC disentanglement; without it, that is downloaded")
    parser.add_argument("--only", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--repeats", type=int, default=3, help="epochs of each loader; the models' steps grow with it")
    args = parser.parse_args()
    datasets.disable_progress_bars()
    logging.getLogger("turnloom").setLevel(logging.ERROR)
    talks = turnloom.load_dataset("irc-disentanglement", data_dir=args.data, split="train")
    for name in args.only:
        suites[name](talks, args.repeats)


if __name__ == "__main__":
    main()
