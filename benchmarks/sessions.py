"""How well ``analysis=tracking`` recovers a planted taper, also when the user's description of the rig is wrong.

PyBullet makes the sessions (benchmarks/made_session.py), which takes about eight CPU minutes. They are kept in the
folder that is given, and used again. The real pole positions are read from the folder that VIBRISSA_TEST_DATA names.
"""

import argparse
import math
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sim
import whisker
from benchmarks import made_session

SESSIONS = {0.7: (56, 0), 0.4: (15, 1), 0.87: (15, 2)}
"""For each planted taper, the number of trials and the seed."""

AS_MADE = made_session.OPTIONS | {"simulator.friction": 0, "workers": 1}
MISTAKES: dict[str, dict[str, Any]] = {
    "The pole 0.8 mm too far forward": {"protocol.shift_mm": [0, 0.8, 0]},
    "The pole 0.5 mm too far out": {"protocol.shift_mm": [0.5, 0, 0]},
    "Twice the modulus": {"mechanics.youngs_modulus_gpa": 6.68},
    "Friction of 0.25, where there is none": {"simulator.friction": 0.25},
    "No elevation or roll with protraction": {"protocol.coupling": "none"},
    "The motor's direction reversed": {
        "protocol.columns": made_session.POLE_TIMES | {"y_mm": ["pole_position", 1e-4, -6]}
    },
}


def session(folder: Path, taper: float) -> Path:
    path, (trials, seed) = folder / f"taper_{taper}.nwb", SESSIONS[taper]
    if not path.exists():
        behaviour = made_session.real_behaviour(Path(os.environ["VIBRISSA_TEST_DATA"]))
        array, engine = made_session.planted_array(taper), sim.BulletEngine(refine=3, friction=0)
        made_session.save_nwb(
            path, made_session.simulate_session(behaviour, array, engine, trials, seed), behaviour, seed
        )
    return path


def row(name: str, path: Path, taper: float, mistake: dict[str, Any]) -> str:
    work, start = Path(tempfile.mkdtemp()), time.process_time()
    whisker.make_dataset(None, work / "data", options=AS_MADE | mistake | {"protocol.table": path}, progress=False)
    simulated = time.process_time()
    options = {"analysis": "tracking", "stimuli": work / "data", "logger": "none"}
    metrics = whisker.evaluate(out=work / "report", options=options, progress=False).metrics
    shutil.rmtree(work)
    value, low, high = (metrics[f"tracking/C2/taper{end}"] for end in ("", "_low", "_high"))
    found = f"{value:.3f} ({low:.2f} to {high:.2f})" if math.isfinite(value or math.nan) else "not determined"
    before, after = (metrics[f"tracking/C2/{stage}/curvature_r2"] for stage in ("as_given", "fitted"))
    seconds = f"{simulated - start:.0f} + {time.process_time() - simulated:.0f}"
    return f"| {name} | {taper} | {found} | {before:.2f} | {after:.2f} | {seconds} |"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks sessions", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("outputs/made_sessions"))
    folder = parser.parse_args(argv).folder
    if "VIBRISSA_TEST_DATA" not in os.environ:
        print("This needs the real pole positions. Set VIBRISSA_TEST_DATA, as benchmarks/made_session.py describes.")
        return
    folder.mkdir(parents=True, exist_ok=True)
    print("| Replayed with | Planted | Fitted | R², as given | R², fitted | CPU s |\n|---|--:|--:|--:|--:|--:|")
    for taper, (trials, _) in SESSIONS.items():
        print(row(f"The true rig, {trials} trials", session(folder, taper), taper, {}), flush=True)
    for name, mistake in MISTAKES.items():
        print(row(name, session(folder, 0.7), 0.7, mistake), flush=True)
