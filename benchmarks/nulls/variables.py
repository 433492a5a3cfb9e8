"""Claims about which variables a neuron needs, on a made-up whisker that touches a pole.

Each study has 30 trials of 1 s.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

import neuro
from benchmarks.nulls.claim import LEVEL, Claim
from benchmarks.planted_neurons import NOTHING, RATE, planted_neuron, slow_gain

TRIALS, SAMPLES, POLE_S = 30, 1000, (0.3, 0.9)


def wandering(rng: np.random.Generator, seconds: float) -> np.ndarray:
    knots = rng.normal(size=int(TRIALS * SAMPLES / RATE / seconds) + 2)
    return np.interp(np.arange(TRIALS * SAMPLES) / RATE / seconds, np.arange(len(knots)), knots)


def toy_whisker(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Its variables at 1 kHz. The pole comes at the same time in every trial, and the midpoint drifts."""
    phase = np.angle(np.exp(2j * np.pi * np.cumsum(14 + 2 * wandering(rng, 0.15)) / RATE))
    amplitude, midpoint = 8 * np.exp(0.4 * wandering(rng, 0.15)), 3 * wandering(rng, 0.4) + 2 * wandering(rng, 8)
    angle, time = midpoint + amplitude * np.cos(phase), np.tile(np.arange(SAMPLES) / RATE, TRIALS)
    push = (angle - rng.uniform(-2, 8, TRIALS).repeat(SAMPLES)).clip(0) * ((POLE_S[0] < time) & (time < POLE_S[1]))
    moment = -gaussian_filter1d(push, 1)
    return {
        "moment": moment,
        "moment_rate": np.gradient(moment),
        "angle": angle,
        "phase": phase,
        "amplitude": amplitude,
        "midpoint": midpoint,
    }


def verdicts(variables: dict[str, np.ndarray], counts: list[np.ndarray]) -> list:
    """In bins of 2 ms."""
    binned = np.column_stack(counts).reshape(-1, 2, len(counts)).sum(1)
    trial = np.arange(TRIALS).repeat(SAMPLES // 2)
    halved = {name: values[::2] for name, values in variables.items()}
    return list(neuro.compare_variables(halved, binned, RATE / 2, trial, latency_ms=20, level=LEVEL).verdicts)


def drive(values: np.ndarray) -> np.ndarray:
    return np.roll(values.clip(0) / np.quantile(values, 0.97), 4).clip(max=2)


def any_needs_a_variable(rng: np.random.Generator, planted: bool) -> bool:
    whisker = toy_whisker(rng)
    neurons = [planted_neuron(on, whisker, rng) for on in ["moment" if planted else NOTHING, *[NOTHING] * 7]]
    return any(verdict.needs for verdict in verdicts(whisker, [neuron.counts for neuron in neurons]))


def hears_the_pole(rng: np.random.Generator, planted: bool) -> bool:
    whisker, time = toy_whisker(rng), np.tile(np.arange(SAMPLES) / RATE, TRIALS)
    aroused = 1 + 3 * ((POLE_S[0] < time) & (time < POLE_S[1]))
    felt = 1 + 4 * planted * drive(-whisker["moment"])
    counts = [rng.poisson(0.01 * aroused * felt * slow_gain(len(time), rng)) for _ in range(3)]
    return any(verdict.needs for verdict in verdicts(whisker, counts))


def needs_a_second(rng: np.random.Generator, planted: bool) -> bool:
    whisker = toy_whisker(rng)
    rates = 0.01 + 0.15 * drive(-whisker["moment"])
    if planted:
        rates *= np.exp(1.2 * np.sin(whisker["phase"]))
    error = gaussian_filter1d(rng.normal(size=len(rates)), 3)
    whisker["moment"] = whisker["moment"] + error * 0.25 * whisker["moment"].std() / error.std()
    return len(verdicts(whisker, [rng.poisson(rates)])[0].needs) > 1


def tells_twins_apart(rng: np.random.Generator, planted: bool) -> bool:
    whisker = toy_whisker(rng)
    truth, twin = (whisker["moment"] * np.exp(0.2 * wandering(rng, 0.03)) for _ in range(2))
    felt = truth if planted else whisker["moment"]
    counts = rng.poisson(0.005 + 0.3 * drive(-felt) ** 2)
    return verdicts(whisker | {"moment": truth, "twin": twin}, [counts])[0].variable in ("moment", "twin")


CLAIMS = [
    Claim(
        "variables/nothing",
        "A neuron needs a variable",
        "Any of 8 neurons that follow nothing; half drift, and a third burst",
        any_needs_a_variable,
    ),
    Claim(
        "variables/trial_locked",
        "A neuron needs a variable",
        "Any of 3 drifting neurons that fire more whenever the pole is up",
        hears_the_pole,
    ),
    Claim(
        "variables/second",
        "A neuron needs a second variable",
        "It follows the moment alone, which is measured with an error of 25%",
        needs_a_second,
    ),
    Claim(
        "variables/twins",
        "One of two alike variables is the one",
        "Both are equally good measures of what the neuron follows",
        tells_twins_apart,
    ),
]
