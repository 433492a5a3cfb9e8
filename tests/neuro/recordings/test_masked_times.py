"""A masked spike is no spike, a masked time is not known, and a mask on anything else is refused."""

import numpy as np
import pytest

import neuro
from neuro.recordings.sessions import Session, usable_trials
from neuro.recordings.spikes import ResponseWindow, Unit, count_spikes, overlaps

ONSETS = np.ma.array([0.0, 1.0, 2.0], mask=[False, True, False])
UNIT = Unit("a", [0.1, 0.2, 1.1, 2.1])
INTERVALS = np.ma.array([[0.0, 1.0], [2.0, 3.0]], mask=[[False, False], [True, True]])


def session(**changes):
    given = {"multi": np.zeros(1, bool), "onsets": np.arange(3.0), "stops": np.arange(3.0) + 1, "labels": None}
    return Session(None, [UNIT], ids=None, unwanted={}, **given | changes)


def test_the_padding_of_a_row_of_spikes_is_left_out():
    assert Unit("a", np.ma.masked_equal([0.5, 0.2, 0, 0], 0)).spikes.tolist() == [0.2, 0.5]


def test_a_bin_at_a_masked_time_has_no_count():
    expected = [2, np.nan, 1]
    np.testing.assert_array_equal(UNIT.counts(ONSETS, ONSETS + 1), expected)
    np.testing.assert_array_equal(count_spikes([UNIT], ONSETS, ONSETS + 1)[0][:, 0], expected)
    np.testing.assert_array_equal(ResponseWindow(0, 1).rates([UNIT], ONSETS)[:, 0], expected)


def test_masked_times_of_trials_are_not_known():
    masked = session(onsets=ONSETS, stops=ONSETS + 1)
    np.testing.assert_array_equal(masked.onsets, [0, np.nan, 2])
    assert masked.stops.tolist() == [1, np.inf, 3]


@pytest.mark.parametrize(
    "call",
    [
        lambda: Unit("a", [0.1], observed=INTERVALS),
        lambda: Unit("a", [0.1], invalid=INTERVALS),
        lambda: overlaps(INTERVALS, np.zeros(1), np.ones(1)),
        lambda: session(invalid=INTERVALS),
        lambda: session(labels=ONSETS.astype(str)),
        lambda: usable_trials({"are late": ONSETS > 1}, ""),
    ],
)
def test_other_masks_are_refused(call):
    with pytest.raises(neuro.InputError, match="masked"):
        call()
