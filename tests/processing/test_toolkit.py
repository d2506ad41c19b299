"""The public toolkit. The manual's recipe, which uses most of it, runs in test_docs.py."""

import ast
import importlib
import re

import numpy as np
import pyarrow as pa
import pytest

import turnloom
from support import ROOT
from turnloom.processing.toolkit import Ragged, Template, TokenizingRecipe, mask_tokens, read_texts


@pytest.fixture
def tokens(toy):
    return TokenizingRecipe(tokenizer=toy).tokens


@pytest.mark.parametrize("path", ["processing/glue.py", "builders/ubuntu_v2.py"])
def test_one_recipe_and_one_corpus_use_public_names_alone(path):
    # These are turnloom's own, which a module that turnloom itself imports must take from their homes.
    source = re.sub(r"from turnloom\._core\.\w+ import (option|Column)\n", "", (ROOT / path).read_text())
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("turnloom"):
            assert node.module in ("turnloom.processing.toolkit", "turnloom.builders", "turnloom.errors")
            assert {alias.name for alias in node.names} <= set(importlib.import_module(node.module).__all__)
    inherited = {*dir(TokenizingRecipe), *dir(turnloom.builders.CandidatesCorpus)}
    assert inherited.isdisjoint(re.findall(r"\b_[a-z]\w*", source))
    assert not re.findall(r"(?<!self)\._[a-z]", source)


def test_masking_spares_padding_and_structure_and_leaves_its_input(tokens):
    ids = np.tile([0, 0, 2, *range(10, 29), 3, 0], (3000, 1))  # padded on both sides
    before, keys = ids.copy(), np.arange(3000, dtype=np.uint64) * np.uint64(0x123456789ABCDF)
    masked = mask_tokens(ids, ids > 0, tokens, keys, share=0.2, limit=6)
    assert (ids == before).all()
    assert (masked.weights == [1, 1, 1, 1, 0, 0]).all()
    chosen = masked.positions[:, :4]
    assert (set(chosen.ravel()), (np.diff(chosen) > 0).all()) == (set(range(3, 22)), True)
    assert (masked.labels[:, :4] == chosen + 7).all()
    assert 0.78 < (np.take_along_axis(masked.ids, chosen, 1) == 4).mean() < 0.82
    np.put_along_axis(masked.ids, chosen, masked.labels[:, :4], 1)
    assert (masked.ids == ids).all()
    with pytest.raises(ValueError, match="a key for each"):
        mask_tokens(ids, ids > 0, tokens, keys[:5])


def test_a_template_lays_out_pairs_and_single_texts_and_refuses_uncut_ones(tokens):
    first, second = Ragged.from_lists([[10, 11, 12], [10], [10] * 9]), Ragged.from_lists([[20, 21, 22], [20], []])
    template = Template(tokens, 6)
    ids, mask, segments = template.fill(*template.cut(first, second))
    assert ids.tolist() == [[2, 10, 11, 3, 20, 3], [2, 10, 3, 20, 3, 0], [2, 10, 10, 10, 10, 3]]
    assert (mask.sum(axis=1).tolist(), segments.sum(axis=1).tolist()) == ([6, 5, 6], [2, 2, 0])
    with pytest.raises(ValueError, match="Cut it first"):
        template.fill(first, second)


def test_ragged_rows_stay_inside_their_values():
    rows = Ragged.from_lists([[1, 2], [], [3]])
    assert rows.head(-1).lengths.tolist() == rows.tail(-1).lengths.tolist() == [0, 0, 0]
    assert rows.cut(-5, 9).values.tolist() == [1, 2, 3]
    chosen = Ragged.where(np.array([False, True, True]), rows.take(np.array([2, 0, 1])), rows)
    assert chosen.to_arrow().to_pylist() == [[1, 2], [1, 2], []]
    with pytest.raises(ValueError, match="offsets"):
        Ragged(np.arange(2), np.array([0, 9]))


def test_a_missing_text_is_refused_with_its_line():
    batch = pa.table({"turns": [["a"], ["b", None]], "source": ["x.csv, line 2", "x.csv, line 3"]})
    with pytest.raises(turnloom.InputError, match=r"x\.csv, line 3: turns has a missing value"):
        read_texts(batch, "turns", depth=1)
