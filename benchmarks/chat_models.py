"""From a file of conversations to ids and labels, beside the way that TRL takes. docs/benchmarks.md has the method."""

import argparse
import importlib.util
import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measuring import Run, run_python, workload

_SIZES = {"plain": 40_000, "tools": 20_000, "agent": 2_000}
_TAGS = [f"<{slash}{name}>" for name in ("think", "tool_call", "tool_response") for slash in ("", "/")]


def tokenizer_with(template: str) -> Any:
    """SmolLM2's, with the tags of Qwen 3 and one of its templates from TRL."""
    from transformers import PreTrainedTokenizerFast

    found: Any = importlib.util.find_spec("trl")
    source = (Path(found.origin).with_name("chat_templates") / f"{template}.jinja").read_text("utf-8")
    tokenizer = PreTrainedTokenizerFast.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", chat_template=source)
    tokenizer.add_tokens(_TAGS)
    return tokenizer


def stock(path: str) -> float:
    import datasets

    tokenizer = tokenizer_with("qwen3_training")

    def tokenize(row: dict[str, Any]) -> dict[str, Any]:
        found = tokenizer.apply_chat_template(row["messages"], row.get("tools"), return_assistant_tokens_mask=True)
        return {name: found[name] for name in ("input_ids", "assistant_masks")}

    started = time.process_time()
    rows = datasets.load_dataset("json", data_files=path, split="train")
    rows.map(tokenize, remove_columns=rows.column_names)
    return time.process_time() - started


def ours(path: str) -> float:
    from turnloom import Chat, load_dataset, prepare

    tokenizer = tokenizer_with("qwen3")
    started = time.process_time()
    prepare(load_dataset("conversations", data_files=path, split="train"), Chat(tokenizer=tokenizer))
    return time.process_time() - started


def timed(job: str, path: Path, scratch: Path) -> tuple[float, Run]:
    run = run_python([__file__, job, path], scratch)
    return float(run.last_line), run


def with_turns(source: Path, turns: int, target: Path) -> Path:
    """The same 200,000 messages, in conversations of this length."""
    with source.open(encoding="utf-8") as lines:
        said = (own for line in lines for own in json.loads(line)["messages"] if own["role"] != "system")
        records = [{"messages": list(itertools.islice(said, turns))} for _ in range(200_000 // turns)]
    target.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return target


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, required=True, help="workloads.py, which writes the inputs")
    parser.add_argument("--inputs", type=Path, required=True, help="a folder in which to keep the inputs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="*", choices=_SIZES, default=list(_SIZES), help="inputs of the first table")
    args = parser.parse_args()
    args.inputs.mkdir(parents=True, exist_ok=True)

    def file(kind: str, size: int) -> Path:
        return workload(args.workloads, args.inputs, kind, size) / f"{kind}.jsonl"

    with tempfile.TemporaryDirectory(dir=args.inputs) as name:
        scratch = Path(name)
        timed("ours", file("agent", 5), scratch)  # compiles the kernels
        print("| input | stock seconds | turnloom seconds | times as fast | with imports |\n" + "|---" * 5 + "|")
        for kind, size in ((kind, _SIZES[kind]) for kind in args.only):
            runs = [[timed(job, file(kind, size), scratch) for job in ("stock", "ours")] for _ in range(args.repeats)]
            seconds = [spread([pair[side][0] for pair in runs]) for side in (0, 1)]
            ratios = [theirs / own for (theirs, _), (own, _) in runs]
            whole = [theirs.processor_seconds / own.processor_seconds for (_, theirs), (_, own) in runs]
            print(f"| `{kind}`, {size:,} | {' | '.join([*seconds, spread(ratios), spread(whole)])} |", flush=True)
        print("\n| input | turnloom seconds | peak MB | without mapped files |\n" + "|---" * 4 + "|")
        inputs = {f"`agent`, {size:,}": file("agent", size) for size in (2_000, 8_000)}
        for turns in (200, 2_000):
            joined = with_turns(file("plain", _SIZES["plain"]), turns, scratch / f"{turns}.jsonl")
            inputs[f"{200_000 // turns:,} conversations of {turns:,} turns"] = joined
        for title, path in inputs.items():
            used, run = timed("ours", path, scratch)
            print(f"| {title} | {used:.1f} | {run.peak / 1e6:,.0f} | {run.unmapped / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (stock, ours)}
    if sys.argv[1:2] and sys.argv[1] in jobs:
        print(jobs[sys.argv[1]](sys.argv[2]))
    else:
        main()
