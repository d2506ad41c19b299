"""Callers that count their batches, and so never see a pass end."""

import itertools

import pytest

import turnloom
from support import sample


def masks(batches):
    return [batch["masked_lm_positions"].tolist() for batch in batches]


@pytest.fixture
def make(toy):
    recipe = turnloom.MpcBert(tokenizer=toy, objectives=["mlm"])
    return lambda **options: turnloom.stream(sample("ubuntu-irc"), recipe, batch_size=6, **options)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_after_exactly_len_batches_the_next_pass_is_the_next_epoch(num_workers, make):
    whole, counted = make(), make(num_workers=num_workers)
    expected = [masks(whole) for _ in range(3)]
    assert expected[0] != expected[1] != expected[2]
    assert [masks(itertools.islice(counted, len(counted))) for _ in range(3)] == expected


def test_after_a_pass_that_was_left_early_comes_the_next_epoch(make):
    whole, left = make(), make()
    expected = [masks(whole)[:2] for _ in range(3)]
    found = []
    for _ in range(3):
        next(iter(left))  # a look at one batch
        found.append(masks(itertools.islice(left, 2)))
    assert found == expected


def test_a_look_at_one_batch_keeps_a_loaded_state(make):
    whole, resumed = make(), make()
    batches = iter(whole)
    next(batches)
    resumed.load_state_dict(whole.state_dict())
    next(iter(resumed))
    assert masks(resumed) == masks(batches)
