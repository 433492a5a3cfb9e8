"""What to suggest after a report, so that the next one can say more."""

import math
import shlex
from pathlib import Path

import yaml

from neuro.rsa.groups import seeds_needed
from whisker.analysis.evaluation import Evaluation
from whisker.jobs.config import CONF
from whisker.jobs.job import invocation


def next_command(evaluation: Evaluation, kind: str) -> str | None:
    """A command that trains more seeds or models, or ranks these against recordings. None if nothing is lacking."""
    if evaluation.recordings is not None or kind not in ("classes", "spikes") or evaluation.sound is None:
        return None
    if kind == "spikes":
        return _other_encoding_models(evaluation)
    needed = seeds_needed(evaluation.level, max(math.comb(len(evaluation.models), 2), 1))
    if len(evaluation.models) > 1 and min(map(len, evaluation.models.values())) >= needed:
        return f"{invocation('evaluate', {'runs': [seed.run.path for seed in evaluation.seeds]})} recordings=PATH"
    networks = list(dict.fromkeys(seed.run.record.model for seed in evaluation.seeds))
    if len(networks) == 1:
        networks.append("rnn_feedback" if networks == ["temporal_spatial"] else "temporal_spatial")
    path = evaluation.seeds[0].run.config["dataset"].get("path")
    command = invocation("train", {"dataset.path": path} if path else {})
    return f"{command} -m {shlex.quote('model=' + ','.join(networks))} seed={','.join(map(str, range(needed)))}"


def _other_encoding_models(evaluation: Evaluation) -> str | None:
    """The command that fits every model to the same data, if one has been."""
    run = evaluation.seeds[0].run
    if run.config["dataset"].get("inputs"):
        return None
    if len(evaluation.models) > 1 or run.record.family != "encoding" or "readout" in run.config:
        return None
    usual, own = yaml.safe_load((CONF / "dataset" / "recording.yaml").read_bytes()), run.config["dataset"]
    usual = {key: value for key, value in usual.items() if key not in ("lags", "history", "coupling", "fold", "names")}
    for key in ("path", "shards") if evaluation.seeds[0].folds else ():
        if str(own[key]).endswith("fold1"):  # each fold has its own shards
            own = own | {key: str(Path(own[key]).parent)}
    given = {f"dataset.{key}": own[key] for key in usual if own.get(key, usual[key]) != usual[key]}
    given |= {f"dataset.names.{key}": name for key, name in own.get("names", {}).items() if name}
    given["model.lags"] = own["lags"]
    return f"{invocation('train', given)} -m model=ln,nim,shared_subunits,deep_cnn,scaffold"
