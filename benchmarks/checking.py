"""How the time and memory of `turnloom.check` grow with the rows. docs/benchmarks.md has the method."""

import argparse
import itertools
import sys
import time
from pathlib import Path

from measuring import run_python, workload

_PLANTED = 200


def check(folder: str, with_recipe: str) -> None:
    """Prints the seconds, and how many of the planted rewordings and shared prompts were found."""
    import datasets

    import turnloom

    talks = turnloom.load_dataset("ubuntu-irc", data_dir=folder)
    started = time.perf_counter()
    splits = turnloom.split(talks, {"train": 0.9, "validation": 0.1})
    train = splits["train"]
    known = list(train.select(range(0, len(train), len(train) // _PLANTED)[:_PLANTED]))
    for name, change in [("reworded", reworded), ("answered", lambda turns: [*turns[:-1], "no idea, sorry"])]:
        rows = [row | {"utterances": change(row["utterances"])} for row in known]
        splits[name] = datasets.Dataset.from_list(rows, train.features)
    report = turnloom.check(splits, turnloom.MpcBert() if with_recipe else None)
    found = {(own["split"], own["kind"]): own["count"] for own in report["findings"]}
    counts = found.get(("reworded", "near-duplicates of train"), 0), found.get(("answered", "shared prompts"), 0)
    print(f"{time.perf_counter() - started:.1f}", *counts, sep=" | ")


def reworded(turns: list[str]) -> list[str]:
    """Every tenth word is another."""
    places = itertools.count(1)
    return [" ".join(word if next(places) % 10 else "perhaps" for word in turn.split()) for turn in turns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    args = parser.parse_args()
    print("| recipe | conversations | seconds | rewordings | prompts | peak MB | without mapped files |")
    print("|---" * 7 + "|")
    for recipe in ("", "mpc-bert"):
        for size in (30_000, 300_000):
            folder = workload(args.workloads, args.inputs, "ubuntu-irc", size)
            run = run_python([__file__, "--check", folder, recipe], args.inputs)
            memory = f"{run.peak / 1e6:,.0f} | {run.unmapped / 1e6:,.0f}"
            print(f"| {recipe or 'none'} | {size:,} | {run.last_line} | {memory} |", flush=True)


if __name__ == "__main__":
    check(*sys.argv[2:]) if sys.argv[1:2] == ["--check"] else main()
