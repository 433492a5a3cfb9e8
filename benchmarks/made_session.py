"""A session of pole localisation whose truth is known, saved as a lab would save it.

    python -m benchmarks.made_session OUT.nwb [--trials 56] [--taper 0.7]

PyBullet bends a mouse's C2 against a smooth pole, so the session owes nothing to the rod engine that replays it. The
pole's positions and the choices are a real mouse's (Hires lab, github.com/PhillipMaire/Phils_code_for_hireslab), read
from the folder that VIBRISSA_TEST_DATA names. The whisker is then filmed from above and tracked, with noise, glitches
and lost frames. ``OUT.npz`` keeps what really happened, and `with_units` adds spike times to a copy of the NWB file.
"""

import argparse
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

import sim
from sim.whiskers.array import Floats

RATE, FRAME_RATE = 1000, 500
POLE_X_MM, POLE_DIAMETER_MM, POLE_LENGTH_MM = 8.5, 0.5, 30.0
MM_PER_STEP, Y_AT_STEP_0_MM = -1e-4, 10.0
"""The pole stands ``Y_AT_STEP_0_MM + MM_PER_STEP * steps`` in front of the follicle."""
TRAVEL_S, DROP_MM = 0.1, 30.0
"""The pole rises and falls by so many mm in this time."""
QUIET_DEG = -20.0
TRACKED_MM = 3.0
"""The tracker fits a parabola to this much of the whisker, from its base."""
ANGLE_NOISE_DEG, CURVATURE_NOISE_PER_MM = 0.4, 0.002

ENGINES = {"pybullet": sim.BulletEngine, "rod": sim.RodEngine}

POLE_TIMES = {"arrive_time": "pole_in_time", "leave_time": "pole_out_time"}
OPTIONS: dict[str, Any] = {
    "protocol": "trials",
    "array": "mouse",
    "array.whiskers": ["C2"],
    "protocol.angle_zero": "lateral",
    "protocol.approach": "below",
    "protocol.constants": {
        "mesh": "pole",
        "follicle": "C2",
        "x_mm": POLE_X_MM,
        "diameter_mm": POLE_DIAMETER_MM,
        "length_mm": POLE_LENGTH_MM,
    },
    "protocol.columns": POLE_TIMES | {"y_mm": ["pole_position", MM_PER_STEP, Y_AT_STEP_0_MM]},
}
"""What whisker-simulate needs to replay the file, besides ``protocol.table``. A lab would not know the friction."""


@dataclass(frozen=True)
class Behaviour:
    """For each trial, the motor's position in steps, whether a lick would be rewarded, and whether the mouse licked."""

    steps: np.ndarray
    is_go: np.ndarray
    licked: np.ndarray


def real_behaviour(data: Path) -> Behaviour:
    from scipy.io import loadmat

    saved = loadmat(next((data / "tracking" / "pole_positions").glob("*.mat")), simplify_cells=True)["saved"]
    correct = saved["pole_contdiscrim_obj_hit_history"] == 1
    done = slice(1, len(correct))  # the motor's position was not recorded in the first trial
    is_go = saved["SidesSection_previous_sides"][done] == ord("r")
    return Behaviour(saved["MotorsSection_previous_pole_positions"][done], is_go, is_go == correct[done])


def planted_array(taper: float, curvature_per_mm: float = 0.014) -> sim.WhiskerArray:
    """A mouse's C2 that loses the share ``taper`` of its radius between base and tip. The default loses 0.94."""
    array = sim.mouse_array(whiskers=["C2"])
    return replace(array, tip_radius=array.base_radius * (1 - taper), curvature=np.array([curvature_per_mm]))


def wandering(rng: np.random.Generator, samples: int, seconds: float) -> Floats:
    """Noise of unit variance that changes over about this time."""
    width = seconds * RATE
    return gaussian_filter1d(rng.normal(size=samples), width, mode="wrap") * np.sqrt(2 * np.sqrt(np.pi) * width)


def whisking(rng: np.random.Generator, times: Floats, pole_in_s: float, pole_deg: float) -> Floats:
    """Protraction in degrees: a bout in air, a pause while the pole rises, and then bouts that reach for it."""
    frequency = np.clip(15 + 2.5 * wandering(rng, len(times), 0.08), 8, 22)
    phase = 2 * np.pi * (rng.random() + np.cumsum(frequency) / RATE)
    amplitude = np.clip(8 * np.exp(0.35 * wandering(rng, len(times), 0.06)), 2, 16)
    pauses = 1 / (1 + np.exp(-6 * (wandering(rng, len(times), 0.08) + 1.1)))
    peak = min(pole_deg + rng.uniform(2, 9), 52) + 4 * wandering(rng, len(times), 0.07)
    in_air = rng.uniform(-5, 25) + 4 * wandering(rng, len(times), 0.07)
    midpoint = np.where(times < pole_in_s, in_air, peak - amplitude)

    def rise(start: float, seconds: float) -> Floats:
        return (1 - np.cos(np.pi * np.clip((times - start) / seconds, 0, 1))) / 2

    active = rise(0.01, 0.08) - rise(pole_in_s - 0.09, 0.08) + rise(pole_in_s + TRAVEL_S, 0.1)
    return QUIET_DEG + active * (midpoint - QUIET_DEG - pauses * amplitude * np.cos(phase))


def one_trial(
    array: sim.WhiskerArray, engine: sim.Engine, y_mm: float, rng: np.random.Generator
) -> tuple[sim.Bout, float, float]:
    """The bout, and the times in it at which the pole starts to rise and to fall."""
    pole_in = round(rng.uniform(0.25, 0.4), 3)
    pole_out = round(pole_in + rng.uniform(0.7, 1.2), 3)
    samples = 2 * round((pole_out + TRAVEL_S + rng.uniform(0.03, 0.15)) * RATE / 2)
    times = np.arange(samples + 1) / RATE
    pole_deg = 90 + np.degrees(np.arctan2(y_mm, POLE_X_MM) - array.theta[0]) - 7  # a curved whisker meets it early
    tracked = sim.Tracked(times, whisking(rng, times, pole_in, pole_deg))
    up = np.array([*(array.base[0] + (POLE_X_MM, y_mm, 0)), 0, 0, 0, 1])
    down = up - np.array([0, 0, DROP_MM, 0, 0, 0, 0])
    keys = [0, pole_in, pole_in + TRAVEL_S, pole_out, pole_out + TRAVEL_S, times[-1]]
    path = sim.Motion(np.array(keys), np.array([down, down, up, up, down, down]))
    body = engine.prepare(sim.pole(POLE_DIAMETER_MM, POLE_LENGTH_MM))
    mechanics = sim.measured_mechanics(array, link_length=1.0)
    bout = sim.Whisking(array, samples, RATE, tracked=tracked).run(engine, body, mechanics, path, shapes=True)
    return bout, pole_in, pole_out


def seen_from_above(nodes: Floats) -> tuple[Floats, Floats]:
    """From ``(frame, node, 3)`` points, the angle at the base (degrees ahead of lateral) and the curvature per mm."""
    arcs = np.append(0, np.cumsum(np.linalg.norm(np.diff(nodes[0], axis=0), axis=1)))
    near = arcs <= TRACKED_MM
    points = nodes[:, near, 0] + 1j * nodes[:, near, 1]
    half_acceleration, tangent, _ = np.polyfit(arcs[near], points.T, 2)
    middle = tangent + half_acceleration * arcs[near][-1]
    return np.degrees(np.angle(tangent)), (middle.conj() * 2 * half_acceleration).imag / np.abs(middle) ** 3


def as_tracked(truth: Mapping[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The frames that a tracker gives: noisy, with some far off, some without a whisker and some never filmed."""
    count = len(truth["frame_times"])
    angle = truth["frame_angle_deg"] + ANGLE_NOISE_DEG * rng.normal(size=count)
    curvature = truth["frame_curvature_per_mm"] + CURVATURE_NOISE_PER_MM * rng.normal(size=count)
    touch = truth["frame_touching"].astype(float)
    at_an_edge = np.diff(touch, prepend=0) != 0
    touch = np.where(at_an_edge & (rng.random(count) < 0.2), 1 - touch, touch)
    glitches = np.flatnonzero(rng.random(count) < 0.003)
    angle[glitches] += rng.choice([-1, 1], len(glitches)) * rng.uniform(8, 25, len(glitches))
    curvature[glitches] += 0.05 * rng.normal(size=len(glitches))
    for first in np.flatnonzero(rng.random(count) < 0.003):
        lost = slice(first, first + rng.integers(1, 5))
        angle[lost] = curvature[lost] = np.nan
    filmed = rng.random(count) > 0.001
    frames = {"times": truth["frame_times"], "angle": angle, "curvature": curvature, "touch": touch}
    return {name: values[filmed] for name, values in frames.items()}


def simulate_session(
    behaviour: Behaviour, array: sim.WhiskerArray, engine: sim.Engine, trials: int, seed: int = 0
) -> dict[str, np.ndarray]:
    """What happened, on the session's clock. The camera runs only during trials.

    ``times``, ``trial``, ``signals`` (at the base, as ``force|moment, axis`` in the follicle's frame), ``angles_deg``
    and ``touching`` have a row for each ms. Names that begin with ``frame_`` have one for each frame of the video.
    """
    parts: list[dict[str, np.ndarray]] = []
    start = 2.0
    for number in range(trials):
        rng = np.random.default_rng([seed, number])
        y_mm = Y_AT_STEP_0_MM + MM_PER_STEP * behaviour.steps[number]
        bout, pole_in, pole_out = one_trial(array, engine, y_mm, rng)
        assert bout.nodes is not None
        filmed = slice(0, None, RATE // FRAME_RATE)
        angle, curvature = seen_from_above(bout.nodes[filmed, 0])
        parts.append(
            {
                "times": start + bout.times,
                "trial": np.full(len(bout.times), number),
                "signals": bout.signals[:, 0, 0],
                "angles_deg": bout.angles_deg[:, 0],
                "touching": bout.touching[:, 0],
                "frame_times": start + bout.times[filmed] + 0.5 / RATE,  # shapes are those at the end of a sample
                "frame_angle_deg": angle,
                "frame_curvature_per_mm": curvature,
                "frame_touching": bout.touching[filmed, 0],
                "trial_times": start + np.array([[0, bout.duration, pole_in, pole_out]]),
            }
        )
        start = round(start + bout.duration + rng.uniform(1, 3), 3)
    truth = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return truth | {"taper": 1 - array.tip_radius / array.base_radius, "curvature_a_per_mm": array.curvature}


def save_nwb(path: Path, truth: Mapping[str, np.ndarray], behaviour: Behaviour, seed: int = 0) -> None:
    from pynwb import NWBHDF5IO, NWBFile, TimeSeries
    from pynwb.behavior import BehavioralTimeSeries

    file = NWBFile("A simulated mouse locates a pole with its C2.", path.stem, datetime(2016, 10, 20, tzinfo=UTC))
    for name, meaning in {
        "pole_position": "the motor's position, in steps",
        "pole_in_time": "when the pole starts to rise, in s",
        "pole_out_time": "when the pole starts to fall, in s",
        "trial_type": "go or nogo",
        "lick": "whether the mouse licked",
    }.items():
        file.add_trial_column(name, meaning)
    for number, (start, stop, pole_in, pole_out) in enumerate(truth["trial_times"]):
        file.add_trial(
            start_time=start,
            stop_time=stop,
            pole_position=int(behaviour.steps[number]),
            pole_in_time=pole_in,
            pole_out_time=pole_out,
            trial_type="go" if behaviour.is_go[number] else "nogo",
            lick=bool(behaviour.licked[number]),
        )
    frames = as_tracked(truth, np.random.default_rng(seed))
    series = [
        TimeSeries(name=f"C2_{name}", data=frames[name], unit=unit, timestamps=frames["times"], description=meaning)
        for name, unit, meaning in (
            ("angle", "degrees", "at the base, seen from above; 0 is lateral, and protraction is positive"),
            ("curvature", "1/mm", f"of the first {TRACKED_MM:g} mm, seen from above; positive is forward"),
            ("touch", "n.a.", "1 while the whisker touches the pole"),
        )
    ]
    file.create_processing_module("behavior", "Whisker tracking.").add(BehavioralTimeSeries(series, name="whiskers"))
    with NWBHDF5IO(path, "w") as io:
        io.write(file)


def with_units(source: Path, copy: Path, spike_times: Mapping[str, Floats]) -> Path:
    """Copy a session, and add a unit for each named array of spike times, in s on the session's clock."""
    from pynwb import NWBHDF5IO

    shutil.copyfile(source, copy)
    with NWBHDF5IO(copy, "a") as io:
        file = io.read()
        file.add_unit_column("unit_name", "what the unit was planted on")
        for name, times in spike_times.items():
            file.add_unit(spike_times=np.sort(times), unit_name=name)
        io.write(file)
    return copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the NWB file to write")
    parser.add_argument("--trials", type=int, default=56)
    parser.add_argument("--taper", type=float, default=0.7, help="the share of its radius that the whisker loses")
    parser.add_argument(
        "--engine", choices=ENGINES, default="pybullet", help="rod is quick, but is no independent test"
    )
    parser.add_argument("--friction", type=float, default=0.0, help="PyBullet's loads are accurate only without it")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    behaviour = real_behaviour(Path(os.environ["VIBRISSA_TEST_DATA"]))
    engine = ENGINES[options.engine](refine=3, friction=options.friction)
    truth = simulate_session(behaviour, planted_array(options.taper), engine, options.trials, options.seed)
    np.savez_compressed(options.out.with_suffix(".npz"), allow_pickle=False, **truth)
    save_nwb(options.out, truth, behaviour, options.seed)
    print(f"{options.trials} trials, {len(truth['times']) / RATE:.0f} s, {truth['touching'].mean():.0%} in touch.")


if __name__ == "__main__":
    main()
