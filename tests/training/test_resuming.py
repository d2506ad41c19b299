"""Every order, stopped at any step, goes on with the same global batches on other ranks and workers."""

import functools
import itertools

import pytest

import turnloom
from support import CHAT_TOKENIZER, global_batches, numbered_talks, ranks_of, unpadded

GROUPED = {"padding": "longest", "group_by_length": True}
CASES = {
    "mixture": ("mixture", "mpc-bert", {}),
    "grouped mixture": ("mixture", "mpc-bert", GROUPED),
    "grouped candidates": ("mixture", "cross-encoder", GROUPED),
    "packed mixture": ("mixture", "packed", {}),
    "grouped and packed mixture": ("mixture", "packed", GROUPED),
    "grouped raw": ("raw", "mpc-bert", GROUPED),
    "packed raw": ("raw", "packed", {}),
    "grouped output": ("finished", "cross-encoder", GROUPED),
    "lanes": ("finished", "mpc-bert", {"lanes": 4}),
    "grouped lanes": ("finished", "mpc-bert", {"lanes": 4, **GROUPED}),
}


@pytest.fixture(scope="module")
def recipes(toy):
    return {
        "mpc-bert": turnloom.MpcBert(tokenizer=toy, max_seq_length=32, dupe_factor=1),
        "cross-encoder": turnloom.CrossEncoder(tokenizer=toy, max_seq_length=32, negatives=2),
        "packed": turnloom.Chat(tokenizer=CHAT_TOKENIZER, packing=True, max_length=160, system_prompt="Hi."),
    }


@pytest.fixture
def opener(recipes, tmp_path, monkeypatch):
    monkeypatch.setattr("turnloom._training.steps._GROUPED_BATCHES", 4)
    monkeypatch.setattr("turnloom._formats.base._BLOCK_BYTES", 10_000)

    def opener(case):
        kind, name, options = CASES[case]
        arguments = [numbered_talks(range({"mpc-bert": 52, "cross-encoder": 20, "packed": 130}[name])), recipes[name]]
        if kind == "mixture":
            sources = {"a": numbered_talks(range(9)), "b": numbered_talks(range(100, 160))}
            arguments[0] = turnloom.mix(sources, {"a": 2, "b": 3}, rows=52)
        elif kind == "raw":
            arguments[0] = arguments[0].to_iterable_dataset(2)
        else:
            turnloom.build(*arguments, tmp_path, num_shards=2)
            arguments = [tmp_path]
        return functools.partial(turnloom.stream, *arguments, **options)

    return opener


@pytest.mark.parametrize("case", CASES)
def test_from_any_step_on_other_ranks(case, opener):
    opened = opener(case)
    whole, states, expected = opened(batch_size=8), [], []
    whole.set_epoch(1)
    for batch in whole:
        expected += unpadded([batch])
        states.append(whole.state_dict())
    following = unpadded(whole)
    assert len(expected) > 4
    assert following != expected
    for world_size in (2, 4):
        ranks = ranks_of(opened, 8, world_size)
        for done, state in enumerate(states, 1):
            assert global_batches(ranks, state)[0] == expected[done:]
        _, state = global_batches(ranks, steps=2)  # of the next epoch
        whole.load_state_dict(state)
        assert unpadded(whole) == following[2:]


@pytest.mark.parametrize("options", [{}, GROUPED, {"lanes": 4}, {"lanes": 4, **GROUPED}], ids=str)
def test_last_rows_that_join_a_batch_change_no_other(options, recipes, tmp_path):
    turnloom.build(numbered_talks(range(51)), recipes["mpc-bert"], tmp_path)
    opened = functools.partial(turnloom.stream, tmp_path, **options)
    *expected, before, last = unpadded(opened(batch_size=8))
    ranks = ranks_of(opened, 8, 4)
    *found, joined = global_batches(ranks)[0]
    assert found == expected
    assert sorted(joined, key=str) == sorted(before + last, key=str)


@pytest.mark.parametrize("case", ["grouped candidates", "grouped and packed mixture"])
def test_on_other_workers(case, opener):
    opened = opener(case)
    expected, stopped = unpadded(opened(batch_size=8)), opened(batch_size=8, num_workers=2)
    assert unpadded(itertools.islice(stopped, 2)) == expected[:2]
    assert global_batches(ranks_of(opened, 8, 2, num_workers=1), stopped.state_dict())[0] == expected[2:]


def test_a_state_that_would_lose_rows_is_refused(opener):
    opened = opener("grouped mixture")
    state = global_batches([opened(batch_size=8)], steps=1)[1]
    with pytest.raises(turnloom.StateError, match=r"global batches of 8, .* now 4"):
        opened(batch_size=4).load_state_dict(state)
    with pytest.raises(turnloom.StateError, match="group_by_length"):
        opened(batch_size=8, group_by_length=False).load_state_dict(state)
