import pickle

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import sim

ARRAY = sim.rat_array("both", ["B1", "C2"])
POLE = sim.pole(diameter=1).placed(ARRAY.base[ARRAY.names.index("RC2")] + (14, 4, 0))


def whisk(**options):
    return sim.whisk(POLE, duration=0.2, rate=250, array=ARRAY, approach="right", **options)


@pytest.mark.parametrize("head", [{}, {"head_turn_deg_s": 40, "head_velocity": (0, 5, 0)}])
def test_changing_the_frame_gives_what_simulating_in_it_gives(head):
    bouts = {frame: whisk(frame=frame, **head) for frame in ("head", "follicle")}
    assert np.abs(bouts["head"].signals - bouts["follicle"].signals).max() > 0.1 * np.abs(bouts["head"].signals).max()
    for bout in bouts.values():
        for frame, expected in bouts.items():
            converted = bout.in_frame(frame)
            assert converted.frame == frame and converted.signals.dtype == np.float32
            peaks = np.abs(expected.signals).max(axis=(0, 2, 4), keepdims=True)
            assert (np.abs(converted.signals - expected.signals) < 1e-6 * peaks).all()
    with pytest.raises(sim.InputError, match="head, follicle"):
        bout.in_frame("room")


def test_a_bout_says_what_it_is():
    bout = pickle.loads(pickle.dumps(whisk(frame="follicle")))
    assert (bout.frame, bout.rate, bout.whiskers) == ("follicle", 250, ("RB1", "RC2", "LB1", "LC2"))
    touched = bout.touching.any(axis=0).sum()
    assert touched and repr(bout) == f"<Bout: 0.2 s at 250 Hz, 4 whiskers ({touched} touched), follicle frame>"


def test_labels_select_what_indices_do():
    bout = whisk(frame="follicle", shapes=True)
    data = bout.to_xarray()
    np.testing.assert_array_equal(data.force.sel(whisker="RC2", link=1, axis="y"), bout.signals[:, 1, 1, 0, 1])
    np.testing.assert_array_equal(data.moment.sel(whisker="LB1", link=0, axis="z"), bout.signals[:, 2, 0, 1, 2])
    np.testing.assert_array_equal(data.roll_deg.sel(whisker="LC2"), bout.angles_deg[:, 3, 2])
    np.testing.assert_allclose(data.nodes.sel(node=0, time=0.01, method="nearest"), ARRAY.base, atol=1e-9)
    np.testing.assert_allclose(data.end_time - data.time, 0.002)
    assert (data.force.units, data.moment.units, data.time.units) == ("mN", "mN·mm", "s")
    assert (data.frame, data.force.frame, data.nodes.frame) == ("follicle", "follicle", "head")


def test_the_plot_draws_the_whisker_asked_for_and_leaves_the_style_alone():
    bout, backend, style = whisk(), matplotlib.get_backend(), dict(matplotlib.rcParams)
    figure = bout.plot("C2 right")
    drawn = {axes.get_ylabel(): [line.get_ydata() for line in axes.lines] for axes in figure.axes if axes.lines}
    plt.close(figure)
    np.testing.assert_array_equal(drawn["Force (mN)"], bout.signals[:, 1, 0, 0].T)
    np.testing.assert_array_equal(drawn["Moment (mN·mm)"], bout.signals[:, 1, 0, 1].T)
    assert matplotlib.get_backend() == backend and dict(matplotlib.rcParams) == style
    for name, message in (("C2", "both sides"), ("Z9", "no such whisker")):
        with pytest.raises(sim.InputError, match=message):
            bout.plot(name)
