"""Time how turnloom reads chats, in turn with DuckDB. docs/benchmarks.md has the method."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measuring import Run, run_python, workload

_TIMED = """import sys, time, {module}
{module}.{function}
started = time.process_time()
rows = len({call})
print(rows, time.process_time() - started)
"""
_TURNLOOM = "turnloom.{}(sys.argv[1], data_files=sys.argv[2], split='train')"
_FILES = {
    "reddit": ("reddit.jsonl", "read_json(?)"),
    "messages": ("table.csv", "read_csv(?)"),
    "whatsapp": ("whatsapp.txt", "read_csv(?, columns={'line': 'text'}, delim='', quote='', auto_detect=false)"),
}


def race(corpus: str, file: Path, args: argparse.Namespace, scratch: Path) -> None:
    def ours(function: str) -> str:
        return _TIMED.format(module="turnloom", function=function, call=_TURNLOOM.format(function))

    query = f"duckdb.execute({'from ' + _FILES[corpus][1]!r}, [sys.argv[2]]).to_arrow_table()"
    contenders = {
        "DuckDB": _TIMED.format(module="duckdb", function="execute", call=query),
        "`load_messages`": ours("load_messages"),
        "`load_dataset`": ours("load_dataset"),
    }
    runs = {name: list[Run]() for name in contenders}
    for _ in range(args.repeats + 1):
        for name, program in contenders.items():
            runs[name].append(run_python(["-c", program, corpus, file], scratch))
    base = next(iter(runs.values()))[1:]  # the first round compiles kernels
    for name, (_, *own) in runs.items():
        call = _beside([_call_seconds(run) for run in own], [_call_seconds(run) for run in base])
        whole = _beside([run.processor_seconds for run in own], [run.processor_seconds for run in base])
        rows, peak = int(own[0].last_line.split()[0]), max(run.peak for run in own) / 1e6
        print(f"| `{corpus}` | {name} | {rows:,} | {call} | {whole} | {peak:,.0f} |", flush=True)


def _call_seconds(run: Run) -> float:
    return float(run.last_line.split()[1])


def _beside(seconds: list[float], base: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} | {statistics.median(seconds) / statistics.median(base):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    parser.add_argument("--only", nargs="+", choices=_FILES, default=list(_FILES))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.inputs.mkdir(parents=True, exist_ok=True)
    folder = workload(args.workloads, args.inputs, "chats", 200_000)
    print("| corpus | reader | rows | seconds | ratio | with imports | ratio | peak MB |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory(dir=args.inputs) as scratch:
        for corpus in args.only:
            race(corpus, folder / _FILES[corpus][0], args, Path(scratch))


if __name__ == "__main__":
    main()
