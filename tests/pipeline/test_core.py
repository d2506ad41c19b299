"""The encoded split and the order."""

import itertools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

import turnloom
from support import CHAT_TOKENIZER, assert_same_arrays, rows_of, sample, talk
from turnloom._core.columns import longest
from turnloom._engine.encoding import encode_split
from turnloom._engine.order import Picks
from turnloom._engine.rows import OrderedRows
from turnloom._engine.splits import splits_of
from turnloom.processing import _RECIPES


def encoded(data, recipe):
    return encode_split(splits_of(data, recipe)[0])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", ["mpc-bert", "addressee", "speaker", "cross-encoder"])
def test_an_extra_encoded_column_changes_no_draw_and_no_state(name, streaming):
    @dataclass(frozen=True, kw_only=True)
    class Extended(_RECIPES[name]):
        def encode(self, batch):
            rows = super().encode(batch)
            return rows.add_column(0, "extra", pa.array(np.arange(len(rows))))

    talks = sample("ubuntu-irc", streaming=streaming)
    plain, extended = (
        turnloom.stream(talks, kind(max_seq_length=24), batch_size=99) for kind in Extended.__mro__[1::-1]
    )
    extended.load_state_dict(plain.state_dict())
    assert_same_arrays(*extended, *plain)


FOCUS = [
    kind(generation=generation, max_history=history, gold_knowledge=history == 2, max_length=length)
    for kind in (turnloom.FocusGpt2, turnloom.FocusBart)
    for generation, (history, length) in itertools.product([False, True], [(1, 1024), (2, 40)])
]


FOCUS += [
    kind(generation=generation, original=original, knowledge_in_input=True)
    for kind in (turnloom.FocusGpt2, turnloom.FocusBart)
    for generation, original in itertools.product([False, True], repeat=2)
]


@pytest.mark.parametrize("recipe", [*FOCUS, turnloom.Chat(tokenizer=CHAT_TOKENIZER)])
def test_ragged_rows_are_as_long_as_declared_and_are_assembled_once(recipe, tmp_path, monkeypatch):
    split = encoded(sample("focus"), recipe)
    for row in range(len(split)):
        declared = split.recipe.row_lengths(split.table.slice(row, 1))
        assembled = longest(split.columns, split.assemble(np.array([row]), np.array([0])).batch)
        assert {name: lengths[0] for name, lengths in declared.items()} == assembled
    sizes, assemble = [], type(recipe).assemble
    monkeypatch.setattr(
        next(base for base in type(recipe).__mro__ if "assemble" in vars(base)),
        "assemble",
        lambda *given: sizes.append(len(given[1])) or assemble(*given),
    )
    turnloom.build(sample("focus"), recipe, tmp_path, "tfrecord")
    assert sum(sizes) == len(split)


class Alternating:
    def __len__(self):
        return 8

    def at(self, positions):
        return Picks(1 - positions % 2, positions // 2, positions * 0)


@pytest.mark.parametrize("name", ["cross-encoder", "chat"])
def test_an_order_over_two_sources_gives_each_ones_own_rows_and_negatives(name):
    recipe = _RECIPES[name](tokenizer=CHAT_TOKENIZER, style="tokens") if name == "chat" else _RECIPES[name]()
    texts = [["a", "b b", "c", "d d d"], ["w w", "x", "y y y", "z"]]
    sources = [encoded(rows_of(*(talk(["q", text], [1, 2]) for text in own)), recipe) for own in texts]
    first, second = (OrderedRows.stored([source]).table(np.arange(4)).to_pylist() for source in sources)
    mixed = OrderedRows(sources, Alternating()).table(np.arange(8)).to_pylist()
    assert (mixed[1::2], mixed[::2]) == (first, second)
