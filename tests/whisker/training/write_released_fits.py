"""Run by the first release, in a folder of recordings: keep the manifest that each fit's run would have."""

import json
import sys
from pathlib import Path

import whisker
from whisker.cli import simulate
from whisker.training.recording_data import RecordingData
from whisker.training.trial_data import TrialData

if __name__ == "__main__":
    release, simulation, fits = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])
    assert Path(release) in Path(whisker.__file__).parents
    simulate.COMMAND.main(simulation)
    for name, options in fits.items():
        data = TrialData(**options) if options["path"] == "trials" else RecordingData(**options)
        data.manifest.write(Path("runs", name, "dataset"))
        Path("runs", name, "location.txt").write_text(data.identity["location"])
