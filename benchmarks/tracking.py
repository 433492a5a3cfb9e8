"""What cleaning does to simulated moments and to steps. ``features tracking`` times a long session."""

import argparse
from collections.abc import Sequence

import numpy as np

import sim

AS_SAVED = {"smooth_hz": 0, "glitch_s": 0}
FILTERS = {"as saved": AS_SAVED, "default": {}, "smooth_hz=30": {"smooth_hz": 30}}


def rms_moment(array: sim.WhiskerArray, tracked: sim.Tracked) -> float:
    moments = sim.whisk(array=array, rate=1000, angles=tracked).signals[250:-250, 0, 0, 1]
    return float(np.sqrt(np.mean(np.sum(moments**2, axis=-1))))


def moments() -> None:
    """The r.m.s. moment at C2's base over that of the true whisk: its range over frame rates and three seeds."""
    print(f"| Whisk | Jitter (°) | {' | '.join(FILTERS)} |\n" + "|---" * 5 + "|")
    for make, hz, amplitude in ((sim.rat_array, 8, 22.5), (sim.mouse_array, 15, 7.85), (sim.mouse_array, 25, 7.85)):
        array = make(whiskers=["C2"])
        for jitter in (0, 0.5, 1):
            ratios: dict[str, list[float]] = {name: [] for name in FILTERS}
            for frame_rate in (200, 500, 1000):
                times = np.arange(2 * frame_rate) / frame_rate
                whisk = amplitude * np.sin(2 * np.pi * hz * times)
                true = rms_moment(array, sim.Tracked(times, whisk, **AS_SAVED))
                for seed in range(3 if jitter else 1):
                    angles = whisk + np.random.default_rng(seed).normal(0, jitter, len(times))
                    for name, options in FILTERS.items():
                        ratios[name].append(rms_moment(array, sim.Tracked(times, angles, **options)) / true)
            spans = " | ".join(f"{min(own):.2f} to {max(own):.2f}" for own in ratios.values())
            print(f"| {array.whole.name}, {hz} Hz | {jitter} | {spans} |", flush=True)


def steps() -> None:
    """Ramps of 5 ms at 1 kHz, under jitter of 0.2°: the greatest speed over the true one."""
    print("\n| Step (°) | default | smooth_hz=30 |\n" + "|---" * 3 + "|")
    times = np.arange(10_000) / 1000
    for size in (10, 5, 2):
        true = size * (np.clip((times % 1 - 0.3) / 0.005, 0, 1) - np.clip((times % 1 - 0.7) / 0.005, 0, 1))
        tracking = sim.Tracking(
            times, 1000, ("C2",), (true + np.random.default_rng(0).normal(0, 0.2, len(times)))[:, None]
        )
        speeds = [np.diff(tracking.cleaned(smooth_hz=hz).angle_deg.reshape(10, -1)).max(axis=1) for hz in ("auto", 30)]
        print(f"| {size} | " + " | ".join(f"{own.mean() / (size / 5):.2f}" for own in speeds) + " |")


def main(argv: Sequence[str] | None = None) -> None:
    argparse.ArgumentParser(prog="python -m benchmarks tracking", description=__doc__).parse_args(argv)
    moments()
    steps()
