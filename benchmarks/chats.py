"""Time and memory of reading generated chats, each at two sizes.

python benchmarks/chats.py [--only reddit]
"""

import argparse
import csv
import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import run_python

_LOAD = "import sys, turnloom; print(len(turnloom.load_dataset(sys.argv[1], data_files=sys.argv[2], split='train')))"
_WORDS = [f"w{number}" for number in range(5_000)]
_OPEN_POSTS = 20_000


def _text(rng: random.Random) -> str:
    return " ".join(rng.choices(_WORDS, k=rng.randint(3, 40)))


def write_reddit(path: Path, size: int) -> None:
    """Each comment goes to one of many open posts, and a post is replaced after 25 comments on average."""
    rng = random.Random(0)
    posts = [[f"t3_p{number:x}"] for number in range(_OPEN_POSTS)]
    with path.open("w") as file:
        for number in range(size):
            slot = rng.randrange(_OPEN_POSTS)
            if rng.random() < 0.04:
                posts[slot] = [f"t3_p{_OPEN_POSTS + number:x}"]
            ids = posts[slot]
            comment = {"id": f"{number:x}", "parent_id": rng.choice(ids), "link_id": ids[0], "body": _text(rng)}
            comment |= {"author": f"user_{rng.randrange(200_000)}", "subreddit": f"sub{slot % 50}"}
            file.write(json.dumps(comment | {"created_utc": 1_700_000_000 + number}) + "\n")
            ids.append(f"t1_{number:x}")


def table_writer(parent: Callable[[int, random.Random], int | None]) -> Callable[[Path, int], None]:
    def write(path: Path, size: int) -> None:
        rng = random.Random(0)
        with path.open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["id", "speaker", "text", "reply_to", "time"])
            for at in range(size):
                row = [at, f"user_{rng.randrange(1_000)}", _text(rng), parent(at, rng) if at else None]
                table.writerow([*row, 1_700_000_000 + at])

    return write


def _half_replies(at: int, rng: random.Random) -> int | None:
    return max(at - rng.randint(1, 20), 0) if rng.random() < 0.5 else None


SHAPES = {
    "unlinked": ("messages", table_writer(lambda at, rng: None), (250_000, 1_000_000)),
    "star": ("messages", table_writer(lambda at, rng: 0), (50_000, 100_000)),
    "chain": ("messages", table_writer(lambda at, rng: at - 1), (50_000, 100_000)),
    "chat": ("messages", table_writer(_half_replies), (250_000, 1_000_000)),
    "reddit": ("reddit", write_reddit, (500_000, 2_000_000)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    print("| shape | messages | rows | seconds | peak MB | without mapped files |\n|---|---|---|---|---|---|")
    for shape in parser.parse_args().only:
        corpus, write, sizes = SHAPES[shape]
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder, "chat"), size)
                run = run_python(["-c", _LOAD, corpus, Path(folder, "chat")], Path(folder))
            figures = f"{int(run.last_line):,} | {run.seconds:.1f} | {run.peak >> 20:,} | {run.unmapped >> 20:,}"
            print(f"| {shape} | {size:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
