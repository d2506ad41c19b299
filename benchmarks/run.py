"""Time turnloom beside stock tools, and at full size, in one run. docs/benchmarks.md has the method."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import Run, run_python, workload

_BASELINES = Path(__file__).with_name("baselines.py")


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.out = args, scratch, scratch / "out"

    def mpc_bert(self) -> None:
        small = self.workload("ubuntu-irc", 2000) / "train.json"
        self.build(["mpc-bert", "--data", small, "--format", "arrow"])
        stock = self.python(_BASELINES, "map_and_examples", small, self.out, self.scratch / "stock")
        rate = self.report("`datasets.map` and `tf.train.Example`", "2,000 conversations", 20_000, stock, whole=False)
        self.turnloom("mpc-bert", "50,000 conversations", "tfrecord", self.workload("ubuntu-irc", 50_000), rate)

    def full_size(self) -> None:
        tenth = self.turnloom("mpc-bert", "31,172 conversations", "parquet", self.workload("ubuntu-irc", 31_172))
        self.turnloom("mpc-bert", "311,725 conversations", "parquet", self.workload("ubuntu-irc", 311_725), tenth)

    def glue(self) -> None:
        rows = self.args.sst2.read_bytes().count(b"\n") - 1
        rate = self.report("`datasets.map`", "SST-2 train", rows, self.python(_BASELINES, "map_glue", self.args.sst2))
        self.turnloom("glue", "SST-2 train", "parquet", self.args.sst2, rate, "--corpus", "glue/sst2")

    def stream(self) -> None:
        path, input = self.workload("ubuntu-irc", 31_172) / "train.json", "31,172 conversations"
        rate = self.report(
            "stock `DataLoader`", input, 31_172, self.python(_BASELINES, "stock_loader", path), whole=False
        )
        self.report("`turnloom.stream`", input, 31_172, self.python(_BASELINES, "stream", path), rate, whole=False)

    def workload(self, kind: str, size: int) -> Path:
        return workload(self.args.workloads, self.args.inputs, kind, size)

    def python(self, *arguments: object) -> Run:
        """The run of median time."""
        runs = []
        for _ in range(self.args.repeats):
            if "--output" in arguments:
                shutil.rmtree(self.out, ignore_errors=True)
            runs.append(run_python(arguments, self.scratch))
        return sorted(runs)[len(runs) // 2]

    def build(self, arguments: list[object]) -> Run:
        return self.python("-m", "turnloom", "build", *arguments, "--output", self.out)

    def turnloom(
        self, recipe: str, input: str, format: str, data: Path, versus: float | None = None, *more: object
    ) -> float:
        shutil.rmtree(self.out, ignore_errors=True)
        warm_up = ["-m", "turnloom", "build", recipe, "--sample", "--format", format, "--output", self.out]
        run_python(warm_up, self.scratch)  # compiles the kernels
        run = self.build([recipe, "--data", data, "--format", format, *more])
        return self.report(f"turnloom {recipe}, {format}", input, self.written(), run, versus)

    def written(self) -> int:
        return int(json.loads((self.out / "manifest.json").read_bytes())["splits"]["train"]["written"])

    def report(
        self, what: str, input: str, rows: int, run: Run, versus: float | None = None, whole: bool = True
    ) -> float:
        """Unless the `whole` process counts, its time is the one that it printed."""
        seconds = run.seconds if whole else float(run.last_line.split()[0])
        rate = rows / seconds
        ratio = f"{rate / versus:.2f}" if versus else ""
        memory = f"{run.peak / 1e6:,.0f} | {run.unmapped / 1e6:,.0f}"
        print(f"| {what} | {input} | {seconds:.1f} | {rate:,.0f} | {ratio} | {memory} |", flush=True)
        return rate


def main() -> None:
    suites: dict[str, Callable[[Bench], None]] = {
        suite.__name__.replace("_", "-"): suite
        for suite in (
            Bench.mpc_bert,
            Bench.glue,
            Bench.stream,
            Bench.full_size,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    parser.add_argument("--sst2", type=Path, help="SST-2's train.tsv; without it the glue suite is left out")
    parser.add_argument("--only", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--repeats", type=int, default=1, help="runs of each command, of which the median counts")
    args = parser.parse_args()
    args.inputs.mkdir(parents=True, exist_ok=True)
    print("| what | input | seconds | rows a second | ratio | peak MB | without mapped files |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory(dir=args.inputs) as scratch:
        for name in args.only:
            if name != "glue" or args.sst2:
                suites[name](Bench(args, Path(scratch)))


if __name__ == "__main__":
    main()
