from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from turnloom._core.draws import key_of, permute, scramble
from turnloom.processing.toolkit import Draws
from turnloom.processing.toolkit.negatives import Negatives


def test_the_mixer_is_splitmix64():
    states = np.arange(1, 3, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    assert scramble(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@pytest.mark.parametrize("size", [1, 2, 63, 64, 65, 5000])
def test_a_shuffle_is_a_permutation(size):
    assert sorted(permute(np.arange(size), size, key_of(size))) == list(range(size))


def test_all_orders_of_a_small_set_are_equally_likely():
    orders = Counter(tuple(permute(np.arange(3), 3, key_of(seed))) for seed in range(6000))
    assert len(orders) == 6
    assert all(880 < count < 1120 for count in orders.values())


def test_draws_follow_seed_copy_content_index_and_objective_but_not_the_batch():
    batch = pa.table({"tokens": [[1, 2], [1, 2], [2, 1]]})

    def drawn(rows=(0, 1, 2), seed=1, copy=0, indexed=True, objective="a"):
        rows = np.array(rows)
        return Draws(batch.take(rows), seed, rows * 0 + copy, rows if indexed else None).uniform(objective).tolist()

    assert drawn(rows=[2, 0]) == [drawn()[2], drawn()[0]]
    assert len({*drawn(), *drawn(seed=2), *drawn(copy=1), *drawn(objective="b")}) == 12
    assert drawn(seed=2) != drawn(copy=1)
    first, twin, other = drawn(indexed=False)
    assert first == twin != other


def test_slots_get_distinct_negatives_while_there_are_enough():
    hashes = np.array([5, 7, 7, 9, 3], np.uint64)
    drawn = Negatives(hashes).draw(hashes[[1] * 4], np.full(4, key_of(0)), slots=np.arange(4))
    assert sorted(drawn[:3]) == [0, 3, 4]
    assert drawn[3] == drawn[0]
