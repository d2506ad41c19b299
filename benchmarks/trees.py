"""What `packing="tree"` saves in tokens and in time. docs/benchmarks.md has the method."""

import argparse
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from chat_models import tokenizer_with
from measuring import workload

import turnloom

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def labelled_tokens_a_second(model: Any, streams: dict[str, turnloom.Stream], steps: int) -> dict[str, float]:
    """The streams take their steps in turn, so that a drift in speed meets them all. The first step is not timed."""
    labels, seconds = dict.fromkeys(streams, 0), dict.fromkeys(streams, 0.0)
    for step, batches in zip(range(steps + 1), zip(*streams.values(), strict=False), strict=False):
        for name, batch in zip(streams, batches, strict=True):
            started = time.perf_counter()
            model(**batch, use_cache=False).loss.backward()
            model.zero_grad()
            seconds[name] += (time.perf_counter() - started) * bool(step)
            labels[name] += int((batch["labels"] != -100).sum()) * bool(step)
    return {name: labels[name] / seconds[name] for name in streams}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    parser.add_argument("--steps", type=int, default=8)
    args = parser.parse_args()
    path = workload(args.workloads, args.inputs, "reasoning", 3_000) / "reasoning.jsonl"
    talks, tokenizer = turnloom.load_dataset("conversations", data_files=path, split="train"), tokenizer_with("qwen3")
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(_MODEL, dtype="float32")
    model.resize_token_embeddings(len(tokenizer))

    recipes = {
        "1 separate row": turnloom.Chat(tokenizer=tokenizer),
        "1 packed row": turnloom.Chat(tokenizer=tokenizer, packing=True),
        "1 row of trees": turnloom.Chat(tokenizer=tokenizer, packing="tree"),
    }
    streams = {name: turnloom.stream(talks, recipe, batch_size=1) for name, recipe in recipes.items()}
    speeds = labelled_tokens_a_second(model, streams, args.steps)
    print("| batches | tokens in an epoch | labelled tokens a second |\n" + "|---" * 3 + "|")
    for name, recipe in recipes.items():
        tokens = sum(map(len, turnloom.prepare(talks, recipe)["input_ids"]))
        print(f"| {name} | {tokens:,} | {speeds[name]:.1f} |")


if __name__ == "__main__":
    main()
