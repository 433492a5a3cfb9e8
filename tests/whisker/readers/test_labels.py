"""Dividing millions of rows by their labels gives what a plain selection gives."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whisker.readers.labels import Labels


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 9)), min_size=1),
    st.sampled_from(["<f8", ">f8", "f2", "u8"]),
)
def test_each_label_gets_its_own_rows_in_order(rows, kind):
    units, trials, times = np.array(rows).T
    divided = Labels(units, list("abcde")).divided(times.astype(kind), Labels(trials, list("xyz")))
    assert len(divided) == 5
    for code, (own_times, own_trials) in enumerate(divided):
        assert own_times.tolist() == times[units == code].tolist()
        assert own_trials.tolist() == trials[units == code].tolist()
