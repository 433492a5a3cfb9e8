import numpy as np
import pytest

import sim
from sim.checks import one_of
from sim.objects import Selection, shapes

SETTINGS = {
    "refine": lambda value: sim.RodEngine(refine=value),
    "friction": lambda value: sim.RodEngine(friction=value),
    "diameter_scale": lambda value: sim.mouse_array(diameter_scale=value),
    "damping_ratio": lambda value: sim.measured_mechanics(sim.rat_array(whiskers=["E6"]), damping_ratio=value),
    "diameter": lambda value: sim.pole(diameter=value),
    "turns": lambda value: sim.SweepProtocol(turns=value),
    "repeats": lambda value: sim.TrialProtocol(table="trials.csv", repeats=value),
    "frequency_hz": lambda value: sim.Sinusoid(frequency_hz=value),
    "head_turn_deg_s": lambda value: sim.Whisking(sim.rat_array(), head_turn_deg_s=value),
    "duration": lambda value: sim.Motion.linear((0, 1, 0), value),
    "per_class": lambda value: Selection(per_class=value),
    "shape_seed": lambda value: shapes(2, shape_seed=value),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_numpy_numbers_are_numbers_and_flags_and_text_are_not(name):
    SETTINGS[name](np.int64(1))
    for wrong in True, "1", float("nan"):
        with pytest.raises(sim.InputError, match=f"{name}={wrong} must be a"):
            SETTINGS[name](wrong)


def test_choices_are_listed_as_they_must_be_typed():
    with pytest.raises(sim.InputError, match="Choose from: Mixer, true"):
        one_of("layer", ["mixer"], {"Mixer": 1, True: 2})
