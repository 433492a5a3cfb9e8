"""Are planted neurons given the right variable, from a tracked session as a lab would save it?

    python -m benchmarks.made_session session.nwb
    python -m benchmarks variables session.nwb [--each 40] [--seed 0] [--inputs all]

Neurons are planted on what PyBullet's whisker really felt, and added to a copy of the file. Two commands then see
only that file: its noisy tracking, its trials and its spikes. With no session, this measures the memory that an hour of
ten whiskers takes from tracking to variables.
"""

import argparse
import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import butter, hilbert, sosfiltfilt

from benchmarks import made_session
from benchmarks.planted_neurons import NOTHING, PLANTED_ON, RATE, PlantedNeuron, planted_neuron
from benchmarks.timing import as_arguments, run_python, script

OUTCOMES = ("named", "among those too alike", "missed", "wrong")


def true_variables(truth: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As a lab would define them, without the product's code. The moment is Mz in the follicle's frame."""
    parts = []
    for trial in np.unique(truth["trial"]):
        own = truth["trial"] == trial
        moment, angle = truth["signals"][own, 1, 2].astype(float), truth["angles_deg"][own, 0].astype(float)
        analytic = hilbert(sosfiltfilt(butter(4, [6, 30], "bandpass", fs=RATE, output="sos"), angle))
        parts.append([moment, np.gradient(moment), truth["signals"][own, 0, 0], np.angle(analytic), np.abs(analytic)])
    names = "moment", "moment_rate", "axial_force", "phase", "amplitude"
    return dict(zip(names, np.concatenate(parts, axis=1), strict=True))


def plant(truth: Mapping[str, np.ndarray], each: int, seed: int) -> list[PlantedNeuron]:
    variables, rng = true_variables(truth), np.random.default_rng(seed)
    return [planted_neuron(variable, variables, rng) for variable in PLANTED_ON for _ in range(each)]


def outcome(planted_on: str, named: Sequence[str], too_alike: Sequence[str]) -> str:
    """``named`` has every variable that the neuron is said to need. A needless second one makes the verdict wrong."""
    if not named:
        return "named" if planted_on == NOTHING else "missed"
    if len(named) > 1 or planted_on not in (*named, *too_alike):
        return "wrong"
    return "among those too alike" if too_alike else "named"


def two_commands(
    session: Path, neurons: Sequence[PlantedNeuron], times: np.ndarray, folder: Path, inputs: str
) -> list[dict]:
    """The rows of the report's table."""
    trains = {f"{number} {each.variable}": times[each.counts > 0] for number, each in enumerate(neurons)}
    copy = made_session.with_units(session, folder / "session.nwb", trains)
    commands = [
        ["simulate", *as_arguments(made_session.OPTIONS), f"protocol.table={copy}", f"out={folder}/trials"],
        [
            "evaluate",
            "analysis=variables",
            f"analysis.variables.inputs={inputs}",
            f"stimuli={folder}/trials",
            f"out={folder}/report",
        ],
    ]
    for name, *options in commands:
        print(f"{name}: {run_python(script(name, *options)).seconds:.1f} CPU s")
    with (folder / "report" / "tables" / "variables.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def print_outcomes(neurons: Sequence[PlantedNeuron], rows: Sequence[Mapping[str, str]]) -> None:
    tallies: dict[str, Counter[str]] = {variable: Counter() for variable in PLANTED_ON}
    for neuron, row in zip(neurons, rows, strict=True):
        named, too_alike = [name for name in (row["variable"], row["also_needs"]) if name], row["too_alike"].split("; ")
        found = outcome(neuron.variable, named, [name for name in too_alike if name])
        tallies[neuron.variable].update([found, "first" if named[:1] == [neuron.variable] else ""])
        if found in OUTCOMES[2:]:
            print(f"{found}: {neuron.variable} ({neuron.habits}; {row['spikes']} spikes): {row['verdict']}")
    print(f"\n| Planted on | Right: {' | '.join(OUTCOMES)} | It came first |\n|---|{'--:|' * 5}")
    for variable, tally in tallies.items():
        print(f"| {variable} | {' | '.join(str(tally[each]) for each in (*OUTCOMES, 'first'))} |")


_HOUR = """
import sys, sim
variables = sim.named_variables(sim.read_tracking(sys.argv[1]).cleaned())
for name in variables.usual:
    variables[name]
"""
_HOUR_COMPARED = """
import sys
from whisker.analysis.neurons.compared import ComparedSession
from whisker.generation.session_segments import tracked_variables_and_spikes
data = tracked_variables_and_spikes(dict(path=sys.argv[1], spikes=None, whiskers=None, stiffness=None), "all", 2)
assert ComparedSession.of(data, 30, 0.05, 0).comparison.verdicts[0].needs
"""


def write_hour(path: Path, seconds: int = 3600) -> None:
    """Ten whiskers at 1 kHz, with noise and lost frames, as NWB."""
    from datetime import UTC, datetime

    from pynwb import NWBHDF5IO, NWBFile, TimeSeries

    file, rng = NWBFile("An hour", "hour", datetime(2020, 1, 1, tzinfo=UTC)), np.random.default_rng(0)
    times = np.arange(seconds * RATE) / RATE
    swing = (10 * np.sin(2 * np.pi * 12 * times + np.sin(times)) + 3 * np.sin(times / 3)).astype(np.float32)
    for whisker in (f"{row}{column}" for row in "BC" for column in range(5)):
        angle = 80 + swing + 0.4 * rng.standard_normal(len(swing), np.float32)
        angle[rng.integers(len(angle), size=len(angle) // 720)] = np.nan
        curvature = 0.02 - 0.002 * (swing - 6).clip(0) + 0.001 * rng.standard_normal(len(swing), np.float32)
        for name, values, unit, meaning in (
            ("angle", angle, "degrees", "0 is caudal"),
            ("curvature", curvature, "1/mm", "positive is forward"),
            ("touch", (swing > 6).astype(np.uint8), "n.a.", "1 in a touch"),
        ):
            series = TimeSeries(name=f"{whisker}_{name}", data=values, unit=unit, rate=float(RATE), description=meaning)
            file.add_acquisition(series)
    file.add_unit(spike_times=times[rng.random(len(times)) < 0.005 + 0.005 * (swing - 6).clip(0)])
    with NWBHDF5IO(path, "w") as io:
        io.write(file)


def measure_hour(folder: Path) -> None:
    """Then through the comparison too, for one neuron."""
    path = folder / "hour.nwb"
    write_hour(path)
    for name, program in ("Every variable", _HOUR), ("Compared", _HOUR_COMPARED):
        cost = run_python(["-c", program, str(path)])
        print(f"{name}: a peak of {cost.mb / 1000:.2f} GB, in {cost.seconds:.0f} CPU s", flush=True)


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("session", type=Path, nargs="?", help="made by benchmarks.made_session")
    parser.add_argument("--each", type=int, default=40, help="neurons planted on each variable")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inputs", default="all", help="the variables to compare, such as [moment,phase]")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the files and the report")
    options = parser.parse_args(arguments)
    with TemporaryDirectory() as scratch:
        folder = (options.out or Path(scratch, "out")).absolute()
        folder.mkdir()
        if options.session is None:
            return measure_hour(folder)
        truth = dict(np.load(options.session.with_suffix(".npz")))
        neurons = plant(truth, options.each, options.seed)
        print_outcomes(neurons, two_commands(options.session, neurons, truth["times"], folder, options.inputs))
