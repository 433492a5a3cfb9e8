import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whisker.errors import InputError
from whisker.shards.batch_plan import BatchPlan


def listed(plan):
    batches = [batch.tolist() for batch in plan]
    assert len(batches) == len(plan)
    return batches


@given(st.integers(12, 200), st.sampled_from([2, 3, 4, 6]), st.integers(1, 20), st.integers(0, 20), st.integers(0, 9))
def test_ranks_share_the_same_global_batches_from_any_point(examples, ranks, run_length, skip, seed):
    common = {"examples": examples, "batch_size": 12, "shuffle": True, "seed": seed, "run_length": run_length}
    alone = listed(BatchPlan(**common))
    assert len(alone) == examples // 12 and len(set(np.ravel(alone))) == 12 * len(alone)
    assert np.min(alone) >= 0 and np.max(alone) < examples
    shares = [listed(BatchPlan(**common, rank=rank, world_size=ranks, skip=skip)) for rank in range(ranks)]
    assert {len(batch) for share in shares for batch in share} <= {12 // ranks}
    assert [np.ravel(step).tolist() for step in zip(*shares, strict=True)] == alone[skip:]


@given(st.integers(1, 60), st.integers(1, 16), st.integers(1, 9))
def test_scoring_takes_every_example_once(examples, batch_size, ranks):
    batches = [b for rank in range(ranks) for b in listed(BatchPlan(examples, batch_size, rank=rank, world_size=ranks))]
    assert all(batches) and sorted(np.concatenate(batches)) == list(range(examples))


@pytest.mark.parametrize("run_length", [1, 16])
def test_each_epoch_and_seed_has_its_own_order_and_leftovers(run_length):
    def order(**which):
        return tuple(np.concatenate(list(BatchPlan(500, 64, True, run_length=run_length, **which))))

    orders = [order(seed=seed, epoch=epoch) for seed in range(3) for epoch in range(3)]
    assert len(set(orders)) == 9 and order(seed=0, epoch=0) == orders[0]
    assert set().union(*orders) == set(range(500))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"examples": 7, "batch_size": 8}, "too few"),
        ({"batch_size": 10, "world_size": 4}, "such as 12"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"run_length": 1.5}, "run_length"),
        ({"rank": 2, "world_size": 2}, "no rank 2"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        BatchPlan(**{"examples": 100, "batch_size": 8, "shuffle": True} | options)
