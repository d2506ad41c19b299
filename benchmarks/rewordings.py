"""The share of reworded rows that `dedupe` finds, in real corpora. docs/benchmarks.md has the method."""

import argparse
import logging
import random
import re

import datasets

import turnloom

_ROWS = 1000
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W\d_]+")  # a Chinese character is a word


def share_found(rows: datasets.Dataset, chance: float) -> float:
    """Of the rows that change. Each word is replaced by another of the corpus with this chance."""
    draws, talks = random.Random(0), rows["utterances"][:]
    words = [word for talk in talks for turn in talk for word in _WORD.findall(turn)]

    def reworded(turn: str) -> str:
        return _WORD.sub(lambda word: draws.choice(words) if draws.random() < chance else word[0], turn)

    copies = [copy for talk in talks if (copy := list(map(reworded, talk))) != talk]
    kept = turnloom.dedupe(datasets.Dataset.from_dict({"utterances": talks + copies}))
    return 1 - (len(kept) - len(talks)) / len(copies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", help="such as molweni=dev.json")
    datasets.disable_progress_bars()
    logging.getLogger("turnloom").setLevel(logging.ERROR)
    given = [own.split("=", 1) for own in parser.parse_args().corpora]
    print("| corpus | rows | one word in ten | one in five |\n" + "|---" * 4 + "|")
    for corpus, path in given:
        rows = turnloom.load_dataset(corpus, data_files={"train": path}, split="train").select_columns("utterances")
        rows = turnloom.dedupe(rows.shuffle(seed=0).take(min(len(rows), _ROWS)))
        print(f"| `{corpus}` | {len(rows):,} | {share_found(rows, 0.1):.0%} | {share_found(rows, 0.2):.0%} |")


if __name__ == "__main__":
    main()
