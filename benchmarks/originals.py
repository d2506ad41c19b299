"""Time turnloom's whole process in turn with each original script's work. docs/benchmarks.md has the method."""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from measuring import Run, run_python, workload


class Race(NamedTuple):
    """`small` is the size of the original's input, and `large` that of turnloom's."""

    kind: str
    file: str
    small: int
    large: int
    recipe: str
    formats: list[str]


_RACES = {
    "mpc-bert": Race("ubuntu-irc", "train.json", 2000, 50_000, "mpc-bert", ["tfrecord", "parquet"]),
    "ioi": Race("response", "train.txt", 60_000, 300_000, "ioi", ["tfrecord"]),
    "dam": Race("response", "train.txt", 60_000, 300_000, "dam", ["tfrecord"]),
    "focus": Race("focus", "train_focus.json", 500, 5000, "focus-gpt2", ["torch"]),
}


def run_race(name: str, args: argparse.Namespace, scratch: Path) -> None:
    race, out = _RACES[name], scratch / "out"

    def inputs(size: int) -> list[object]:
        folder = workload(args.workloads, args.inputs, race.kind, size)
        return [folder / race.file, *(["--vectors", folder / "vectors.txt"] if race.kind == "response" else [])]

    def build(size: int, format: str) -> tuple[Run, int]:
        shutil.rmtree(out, ignore_errors=True)
        command = ["-m", "turnloom", "build", race.recipe, "--data", *inputs(size), "--format", format, "-o", out]
        run = run_python(command, scratch)
        return run, json.loads((out / "manifest.json").read_bytes())["splits"]["train"]["written"]

    small_rows = build(race.small, race.formats[0])[1]  # which also compiles the kernels
    theirs, ours = list[Run](), {format: list[Run]() for format in race.formats}
    for _ in range(args.repeats):
        file, *vectors = inputs(race.small)
        run = run_python([args.runner, name, file, scratch / "original", *vectors], scratch)
        theirs.append(run._replace(seconds=float(run.last_line.split()[0])))
        for format, runs in ours.items():
            run, rows = build(race.large, format)
            runs.append(run)
    report(f"original {name}", small_rows, theirs, "")
    for format, runs in ours.items():
        ratios = [rows / own.seconds * other.seconds / small_rows for own, other in zip(runs, theirs, strict=True)]
        ratio = rows / _median(runs) * _median(theirs) / small_rows
        report(f"turnloom {race.recipe}, {format}", rows, runs, f"{ratio:.1f} ({min(ratios):.1f} to {max(ratios):.1f})")


def report(what: str, rows: int, runs: list[Run], ratio: str) -> None:
    seconds = f"{_median(runs):.1f} ({min(runs).seconds:.1f} to {max(runs).seconds:.1f})"
    memory = f"{max(run.peak for run in runs) / 1e6:,.0f} | {max(run.unmapped for run in runs) / 1e6:,.0f}"
    print(f"| {what} | {rows:,} | {seconds} | {ratio} | {memory} |", flush=True)


def _median(runs: list[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", type=Path, required=True, help="run_original.py, which runs an original script")
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    parser.add_argument("--only", nargs="+", choices=_RACES, default=list(_RACES))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.inputs.mkdir(parents=True, exist_ok=True)
    print("| what | rows | seconds | times as fast | peak MB | without mapped files |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory(dir=args.inputs) as scratch:
        for name in args.only:
            run_race(name, args, Path(scratch))


if __name__ == "__main__":
    main()
