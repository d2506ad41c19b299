"""How the time and memory of `turnloom.check` grow with the rows. docs/checking.md has the method."""

import argparse
import sys
import time
from pathlib import Path

from measuring import run_python, workload


def check(folder: str, with_recipe: str) -> None:
    import turnloom

    talks = turnloom.load_dataset("ubuntu-irc", data_dir=folder)
    started = time.perf_counter()
    turnloom.check(
        turnloom.split(talks, {"train": 0.9, "validation": 0.1}), turnloom.MpcBert() if with_recipe else None
    )
    print(time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    args = parser.parse_args()
    print("| recipe | conversations | seconds | peak MB | without mapped files |\n" + "|---" * 5 + "|")
    for recipe in ("", "mpc-bert"):
        for size in (30_000, 300_000):
            folder = workload(args.workloads, args.inputs, "ubuntu-irc", size)
            run = run_python([__file__, "--check", folder, recipe], args.inputs)
            memory = f"{run.peak / 1e6:,.0f} | {run.unmapped / 1e6:,.0f}"
            print(f"| {recipe or 'none'} | {size:,} | {float(run.last_line):.1f} | {memory} |", flush=True)


if __name__ == "__main__":
    check(*sys.argv[2:]) if sys.argv[1:2] == ["--check"] else main()
