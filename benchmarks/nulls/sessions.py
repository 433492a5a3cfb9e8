"""Claims of ``analysis=tracking`` about a whisker's taper, and of ``analysis=behaviour`` about choices."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit

import sim
from benchmarks.made_session import ANGLE_NOISE_DEG, CURVATURE_NOISE_PER_MM, planted_array, seen_from_above
from benchmarks.nulls.claim import LEVEL, Claim
from sim.calibration.bending import Filmed, Replay
from sim.calibration.taper import TaperFit, fit_taper
from sim.protocol import Rig
from sim.protocols.trial_runner import TrialRunner
from whisker.analysis.behaviour import Choices

TRIALS, SECONDS, RATE = 12, 0.2, 500


def fit_of_short_trials(
    rng: np.random.Generator, taper: float, shuffled: bool = False, reach_mm: float = 0.0, modulus_gpa: float = 3.34
) -> TaperFit:
    """Film the rod engine's whisker against a pole, with noise, and fit the mouse's C2 to that.

    The pole really stands 0.3 mm ahead of where the table says. If ``shuffled``, the curvature is that of other trials.
    ``reach_mm`` moves the pole outward.
    """
    array, engine = planted_array(taper), sim.RodEngine(friction=0)
    mechanics = sim.measured_mechanics(array, modulus_gpa, link_length=0.7)
    frames, rows, films = [], ["mesh,follicle,x_mm,y_mm,start_time,duration_s"], []
    for start in range(TRIALS):
        x = rng.uniform(7, 10) + reach_mm
        pole = sim.pole().placed(array.base[0] + (x, 0.25 * x + 0.3, 0))
        rhythm = {"frequency_hz": rng.uniform(10, 18), "amplitude_deg": rng.uniform(12, 17), "setpoint_deg": 14}
        bout = sim.whisk(pole, (0, 0, 0), SECONDS, RATE, array, engine, mechanics, shapes=True, **rhythm)
        angle, curvature = seen_from_above(bout.nodes[:, 0])
        times = bout.times + 0.5 / RATE
        frames.append(np.column_stack([start + times, angle + rng.normal(0, ANGLE_NOISE_DEG, len(times))]))
        rows.append(f"pole,C2,{x},{0.25 * x},{start},{SECONDS}")
        films.append((times, curvature + rng.normal(0, CURVATURE_NOISE_PER_MM, len(times)), bout.touching[:, 0]))
    with tempfile.TemporaryDirectory() as folder:
        table, angles = Path(folder, "trials.csv"), Path(folder, "angles.csv")
        table.write_text("\n".join(rows), encoding="utf-8")
        np.savetxt(angles, np.vstack(frames), delimiter=",", header="time_s,C2_deg", comments="")
        given = sim.mouse_array(whiskers=["C2"])
        rig = Rig(given, sim.measured_mechanics(given), engine)
        options = {"angles": angles, "angle_zero": "lateral", "constants": {"stimulus": "pole"}, "rate": RATE}
        protocol = sim.TrialProtocol.for_array(given, table=table, **options)
        trials = TrialRunner(protocol, rig).trials()
        films = films[1:] + films[:1] if shuffled else films
        filmed = [Filmed(trial, *film) for trial, film in zip(trials, films, strict=True)]
        return fit_taper(Replay.of(protocol, rig, 0, (0, 3)), filmed[4:], filmed[:4], LEVEL)


def interval_of_the_taper(rng: np.random.Generator, planted: bool) -> bool:
    taper = rng.uniform(0.4, 0.95)
    fit = fit_of_short_trials(rng, taper, modulus_gpa=rng.uniform(2.5, 5))
    return not fit.doubt and not fit.intervals["taper"][0] <= taper - 0.2 * planted <= fit.intervals["taper"][1]


def taper_is_determined(rng: np.random.Generator, planted: bool) -> bool:
    return not fit_of_short_trials(rng, rng.uniform(0.4, 0.95), shuffled=not planted).doubt


def drift(rng: np.random.Generator, trials: int) -> np.ndarray:
    walk = np.cumsum(rng.normal(size=trials))
    return (walk - walk.mean()) / walk.std()


def animal_has_a_curve(rng: np.random.Generator, planted: bool) -> bool:
    x = rng.normal(size=300) + 0.7 * drift(rng, 300)
    chose = rng.random(300) < expit(1 + drift(rng, 300) + 0.6 * planted * x)
    return Choices.judged("", x, chose * 1.0, LEVEL, 1, int(rng.integers(2**31)), is_animal=True).curve is not None


def model_has_a_curve(rng: np.random.Generator, planted: bool) -> bool:
    x = rng.exponential(size=60)
    shared = rng.normal(size=60) - 1 + planted * x
    chose = (shared + 0.5 * rng.normal(size=(3, 60)) > 0).mean(axis=0)
    return Choices.judged("", x, chose, LEVEL, 1, int(rng.integers(2**31))).curve is not None


def interval_of_the_threshold(rng: np.random.Generator, planted: bool) -> bool:
    x, threshold = rng.uniform(0, 10, 150), rng.uniform(3.5, 6.5)
    chose = rng.random(150) < 0.2 + 0.75 * expit((threshold - x) / 0.6)
    curve = Choices.judged("", x, chose * 1.0, LEVEL, 1, int(rng.integers(2**31))).curve
    if curve is None:
        return False
    _, low, high = curve.estimate("threshold", LEVEL)
    return not low <= threshold + 2 * planted <= high


CLAIMS = [
    Claim(
        "tracking/taper",
        "The taper is not a value outside its interval",
        "8 noisy trials of 0.2 s; a misplaced pole, and another modulus",
        interval_of_the_taper,
        needs_fit=True,
    ),
    Claim(
        "tracking/determined",
        "The data determine the taper",
        "Each trial has the next one's curvature and touches",
        taper_is_determined,
        needs_fit=True,
    ),
    Claim(
        "behaviour/animal",
        "The animal's choices follow a curve",
        "300 trials, in which both eagerness and stimuli drift",
        animal_has_a_curve,
    ),
    Claim(
        "behaviour/model",
        "A model's choices follow a curve",
        "60 trials of a skewed stimulus; three seeds that mostly agree",
        model_has_a_curve,
    ),
    Claim(
        "behaviour/threshold",
        "The threshold is not a value outside its interval",
        "150 trials, with 20% false alarms",
        interval_of_the_threshold,
    ),
]
