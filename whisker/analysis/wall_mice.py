"""The tuning curves that Sofroniew et al. (2015) recorded with silicon probes."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuro.rsa.labelled import as_label
from sim.tables import read_table
from whisker.errors import InputError

KEPT = {
    "waveformSNR": (6, math.inf),
    "rateFA": (-math.inf, 1.5),
    "spkAmpDrift": (-150, 150),
    "firingDrift": (-175, 175),
}
"""The authors keep a unit whose measures lie strictly between these bounds. Imaged cells have none of them."""


class Mouse(NamedTuple):
    """Its units, with their mean ``rates`` in spikes/s and the ``trials`` behind each; both ``(distance, unit)``."""

    units: list[str]
    rates: np.ndarray
    trials: np.ndarray


def read_mice(root: Path) -> tuple[dict[str, Mouse], list[float]]:
    """The mice under a folder, with their tables beside each other at any depth, and the distances in mm."""
    mice, distances = {}, list[float]()
    for path in sorted(root.rglob("tuning.csv")):
        quality = read_table(path.with_name("units.csv"), ["sourceId"], list(KEPT), others=True)
        if not all(name in quality for name in KEPT):
            continue
        measures = np.array([quality.numbers(name, math.nan) for name in KEPT]).T
        low, high = np.transpose(list(KEPT.values()))
        units = np.array([as_label(each) for each in quality.text("sourceId")])
        units = units[((low < measures) & (measures < high)).all(axis=1)].tolist()

        tuning = read_table(path, ["label"], others=True)
        first, *columns = (name for name in tuning.cells if name != "label")
        values = np.array([tuning.numbers(name, math.nan) for name in columns])
        rows = {
            key: at for at, key in enumerate(zip(map(as_label, tuning.text(first)), tuning.text("label"), strict=True))
        }
        try:
            own = [float(name) for name in columns]
            rates, trials = (values[:, [rows[unit, label] for unit in units]] for label in ("meanRate", "numTrials"))
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{path} must have a column for each distance, and rows meanRate and numTrials for each unit: {error}"
            ) from error
        distances = distances or own
        if own != sorted(own) or own != distances:
            raise InputError(f"{path} has the distances {own}. They must rise, and be the same for every mouse.")
        if units:
            mice[path.parent.relative_to(root).as_posix()] = Mouse(units, rates, trials)
    if len(mice) < 2:
        raise InputError(
            f"{root} does not hold the probe recordings of Sofroniew et al. (2015): a folder for each mouse, with "
            "tuning.csv and units.csv. docs/tutorials/ranking.md says where to get them."
        )
    return mice, distances
