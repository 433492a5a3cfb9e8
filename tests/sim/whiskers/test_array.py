from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.whiskers.paper import PaperParameters, paper_chain
from tests.sim.rigs import RAT, tips, write_table


def test_the_rat_has_31_whiskers_on_its_grid():
    assert " ".join(RAT.names[4:12]) == "A4 B0 B1 B2 B3 B4 B5 C0"
    assert set(range(35)) - set(7 * RAT.row + RAT.col) == {5, 6, 13, 28}


def test_the_centre_of_the_links_is_that_of_zhuang_et_al():
    chains = [paper_chain(RAT, w, PaperParameters(1, 1, 1, 0, 0)) for w in range(31)]
    centres = np.concatenate([(chain.nodes[1:] + chain.nodes[:-1]) / 2 for chain in chains])
    assert len(centres) == 441
    assert centres.mean(axis=0) == pytest.approx((18.9956, -13.1702, -10.1199), abs=1e-3)


@given(st.floats(-0.3, 0.3), st.floats(1, 100))
def test_a_centreline_is_as_long_as_its_whisker(curvature, length):
    array = replace(RAT, curvature=np.full(31, curvature), length=np.full(31, length))
    points = array.centreline(3, np.linspace(0, length, 2001))
    assert np.linalg.norm(np.diff(points, axis=0), axis=1) == pytest.approx(length / 2000, rel=1e-4)


def test_mirroring_negates_x():
    np.testing.assert_allclose(tips(RAT.mirrored()), tips(RAT) * (-1, 1, 1), atol=1e-12)


@pytest.mark.parametrize("form", [{}, {"separator": ";"}, {"separator": "\t", "above": "Rat 7\n\n"}])
def test_a_table_gives_the_array_that_it_lists(tmp_path, form):
    array = sim.array_from_table(write_table(tmp_path / "whiskers.csv", **form))
    assert array.names == RAT.names
    np.testing.assert_allclose(tips(array), tips(RAT), atol=1e-9)
    np.testing.assert_allclose(array.tip_radius, RAT.tip_radius)


def test_a_bad_table_is_refused_by_file_and_whisker(tmp_path):
    path = write_table(tmp_path / "whiskers.csv")
    path.write_text(path.read_text().replace(f",{RAT.base_radius[1]}", ",-0.06"))
    with pytest.raises(sim.InputError, match=r"whiskers\.csv: Whisker A1 has base_radius -0\.06"):
        sim.array_from_table(path)
    path.write_text(write_table(path).read_text().replace("E6", "Total"))
    with pytest.raises(sim.InputError, match=r"line 32.*summary row"):
        sim.array_from_table(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tip_radius": -RAT.tip_radius}, "A0 has tip_radius -"),
        ({"length": RAT.length * 1000}, "A0 has length"),
        ({"theta": RAT.theta * np.nan}, "finite"),
        ({"curvature": RAT.curvature * 1e6}, "A0 has curvature"),
        ({"col": RAT.col * 0}, "A0 and A1 share"),
        ({"col": RAT.col * 10**6}, "A1 has col"),
        ({"names": ("A0",) * 31}, "named A0"),
    ],
)
def test_impossible_whiskers_are_refused(change, message):
    with pytest.raises(sim.InputError, match=message):
        replace(RAT, **change)
