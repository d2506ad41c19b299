"""The same for mixtures, packs, groups and lanes: `python -m stored.pinning_orders FOLDER`, run in `tests`."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import datasets

import turnloom

from . import pinning

NAME = "order-states.json"
GROUPED = {"padding": "longest", "group_by_length": True}
CASES = {
    "mixture": ("mpc-bert", {}),
    "grouped mixture": ("mpc-bert", GROUPED),
    "grouped candidates": ("cross-encoder", GROUPED),
    "packed mixture": ("chat", {}),
    "lanes": ("mpc-bert", {"lanes": 2}),
    "grouped lanes": ("mpc-bert", {"lanes": 2, **GROUPED}),
}


def open_stream(case, scratch):
    name, options = CASES[case]
    recipe, make_row = pinning.cases()[name]
    recipe = pinning.as_in_format_1(recipe)
    recipe = replace(recipe, **{"packing": True, "max_length": 70} if name == "chat" else {"max_seq_length": 40})
    rows = datasets.Dataset.from_list([make_row(number) for number in range(24)])
    both = turnloom.mix({"a": rows.take(7), "b": rows.skip(7)}, {"a": 2, "b": 1}, rows=24)
    if "lanes" not in options:
        return turnloom.stream(both, recipe, batch_size=4, **options)
    turnloom.build(both, recipe, scratch, "tfrecord", num_shards=3)
    return turnloom.stream(scratch, batch_size=4, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pinned = {case: pinning.pinned(open_stream(case, Path(scratch, case))) for case in CASES}
    with (Path(sys.argv[1]) / NAME).open("x") as file:
        json.dump(pinned, file, indent=1)
