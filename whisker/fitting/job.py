"""The job of fitting: train a network, and leave a run folder."""

import copy
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from whisker.errors import InputError
from whisker.files import absolute
from whisker.fitting.folds import check_folds, cross_validate, fold_runs
from whisker.fitting.ranks import fit_on_ranks
from whisker.fitting.resume import resumed
from whisker.fitting.slurm import is_restart, slurm_folder
from whisker.jobs.config import in_sweep, plain
from whisker.jobs.job import Job, Outcome, invocation
from whisker.jobs.overrides import key_of, literal
from whisker.readers.image_order import ORDERS
from whisker.runs.agreement import agreement_lines
from whisker.runs.folds import folds_to_fit, has_begun
from whisker.runs.run import CONFIG, METRICS, MODEL, RECORD, Run, flattened, read_config
from whisker.runs.scores import further_scores, scores_in_a_line
from whisker.shards.urls import refuse_credentials
from whisker.training.allocator import importing_torch
from whisker.training.devices import Cluster, Devices
from whisker.training.stops import Stops

log = logging.getLogger(__name__)

_INCIDENTAL = ("out", "resume", "trust", "choices")
_OF_ANY_MODULE = {"lags", "history", "coupling", "covariates", "gain_weights", "gain_penalties"}
_SECRET = re.compile(
    r"key|secret|token|password|credential|connection_string|authorization|\bauth\b|cookie", re.IGNORECASE
)


def _task(cfg: DictConfig, out: Path) -> Outcome:
    return fit_config(plain(cfg), out)


def fit_config(config: dict[str, Any], out: Path, module: Any = None) -> Outcome:
    """Train on the config's devices. A signal raises `Stopped`, once a checkpoint has been written.

    Parameters
    ----------
    module
        A network to train in place of that of the config.
    """
    if folds_to_fit(config):
        return cross_validate(config, out, lambda own, folder: fit_config(own, folder, copy.deepcopy(module)))
    if (out / METRICS).exists() and _is_same_job(config, out):
        _check_same_data(config, Run.open(out))
        log.info("The run in %s has already finished.", out)
        return _outcome(out, Run.open(out).metrics)
    with Stops() as stops:
        with importing_torch():  # which takes seconds, so all else is checked first
            devices = Devices.choose(config["trainer"])
            if devices.launcher != "local":
                from whisker.fitting.process import fit_in_process
        if devices.launcher != "local":
            metrics = fit_in_process(config, out, devices, stops, module=module)
        elif module is None:
            metrics = fit_on_ranks(config, out, devices, stops)
        else:
            raise InputError(
                "A module given in Python is trained on one device. For several, give it a config, as in "
                "docs/howto/extend.md."
            )
    return Outcome(objective=0.0) if is_secondary() else _outcome(out, metrics)


def _check_same_data(config: dict[str, Any], run: Run) -> None:
    """The same options may name a file that has changed since, and then the stored scores are not its scores."""
    with importing_torch():
        from whisker.fitting.objects import build_data, starting_weights

    then, now = run.record.started_from, starting_weights(config)
    if then and now and then != now:
        raise InputError(
            f"The weights of readout.run={config['readout']['run']} have changed since the run in {run.path} started "
            "from them. Nothing in it was changed. Give out= a new folder."
        )
    if build_data(config, run.path).identity["fingerprint"] != run.record.dataset["fingerprint"]:
        raise InputError(
            f"The data have changed since the run in {run.path} was trained on them, so its scores are those of other "
            "data. Nothing in it was changed. Give out= a new folder."
        )


def prepare(cfg: DictConfig, module_name: str | None = None) -> DictConfig:
    """Complete the config. ``module_name`` is that of a network that is given in Python, and so has no config."""
    hydra = HydraConfig.get()
    config = plain(cfg)
    config["choices"] = {group: name for group, name in hydra.runtime.choices.items() if "hydra/" not in group}
    if "batch_size" not in map(key_of, hydra.overrides.task) and config["choices"].get("experiment") is None:
        config["choices"]["default_batch_size"] = True
    if "loss=poisson" in hydra.overrides.task and "likelihood" in config["dataset"]:
        config["choices"]["poisson_was_asked_for"] = True
    if config["dataset"].get("image_order") not in (None, *ORDERS):
        config["dataset"]["image_order"] = str(absolute(config["dataset"]["image_order"]))
    for holder, key in [(config, "resume"), *((config["dataset"], key) for key in ("path", "spikes", "table"))]:
        if holder.get(key) is not None and "://" not in str(holder[key]):
            holder[key] = str(absolute(holder[key]))
    _refuse_secrets(config["dataset"])
    if config["resume"] is not None:
        config = resumed(config, hydra.overrides.task)
        _check_resumed_network(config, module_name)
    elif module_name is None:
        _check_model(config, hydra.overrides.task)
    else:
        unused = set(config["model"]) - _OF_ANY_MODULE
        if unused:
            raise InputError(
                f"A module given in Python is used as it is, so it takes no {min(unused)}. Leave that option off."
            )
        config["network"] |= {"name": module_name, "family": "own"}
    check_folds(config)
    if in_sweep() and config["logger"]["group"] is None:
        config["logger"]["group"] = Path(hydra.sweep.dir).absolute().name
    if config["out"] is None:
        folder = slurm_folder(config)
        config["out"] = None if folder is None else str(folder)
    if config["out"] is None and Cluster.detect():
        raise InputError("Under torchrun every process must use the same folder: name it with out=DIR.")
    return OmegaConf.create(literal(config), flags={"struct": True})


def _refuse_secrets(dataset: dict[str, Any]) -> None:
    for _, value in flattened(dataset, ()):
        refuse_credentials(str(value))
    if _SECRET.search(" ".join(_keys(dataset.get("storage_options")))):
        raise InputError(
            "The dataset's options seem to hold a credential, which would be saved with the run and sent to W&B. "
            "Put it in the environment (such as AWS_SECRET_ACCESS_KEY), in the storage library's own files or, for a "
            "web server, in ~/.netrc."
        )


def _check_resumed_network(config: dict[str, Any], module_name: str | None) -> None:
    name, folder = config["network"]["name"], config["resume"]
    if "_target_" in config["model"]:
        if module_name is not None:
            raise InputError(f"The run in {folder} builds its {name} from a config. Leave the module off to resume it.")
    elif module_name != name:
        raise InputError(
            f"The network of the run in {folder} was a {name}, given in Python. To carry it on, give the module again: "
            f"whisker.fit({name}(...), options={{'resume': {folder!r}}})."
        )


def _check_model(config: dict[str, Any], overrides: Sequence[str]) -> None:
    model = config.get("model") or {}
    if "_target_" not in model or "name" not in (config.get("network") or {}):
        raise InputError(
            f"The config of model={config['choices'].get('model')} must start with the line `# @package _global_`, "
            "and set network.name and model._target_. See docs/howto/extend.md."
        )
    if "small" in model and model.get("size") == "small" and "model.dropout" in map(key_of, overrides):
        log.warning("model.dropout is the rate at size=paper. This run is small, and uses model.small.dropout.")


def _continues(cfg: DictConfig, folder: Path) -> bool:
    if cfg.resume is not None and Path(cfg.resume).samefile(folder):
        return True
    was_stopped = not (folder / METRICS).exists() and "_target_" in cfg.model  # a module may differ from the last one
    if (was_stopped or is_restart() or in_sweep()) and _is_same_job(plain(cfg), folder):
        return True
    if has_begun(folder):
        raise InputError(
            f"{folder} already holds a run, and nothing in it was changed. Give out= a new folder, or carry that run "
            f"on: {invocation('train', {'resume': folder})}, or from Python, options={{'resume': {str(folder)!r}}}."
        )
    return False


def _is_same_job(config: dict[str, Any], folder: Path) -> bool:
    if not (folder / CONFIG).exists():
        return False
    stored, asked = (dict(flattened(each, _INCIDENTAL)) for each in (read_config(folder), config))
    if (folder / RECORD).exists() and not Run.open(folder).record.signs_checkpoints:
        # A run of the first release lacks the options that have come since. Their defaults are no difference.
        given = set(map(key_of, HydraConfig.get().overrides.task))
        asked = {key: value for key, value in asked.items() if key in stored or key in given}
    unset = {key for key, value in asked.items() if value is None and key not in stored}
    return stored == {key: value for key, value in asked.items() if key not in unset}


def is_secondary(*_: DictConfig) -> bool:
    """Whether srun or torchrun started this process beside a first one, which alone writes the run folder."""
    cluster = Cluster.detect()
    return cluster is not None and cluster.rank > 0


def _keys(options: Any) -> list[str]:
    if not isinstance(options, dict):
        return []
    return [name for key, value in options.items() for name in (str(key), *_keys(value))]


def _outcome(out: Path, metrics: dict[str, Any]) -> Outcome:
    run = Run.open(out)
    scores = scores_in_a_line(metrics, run.record.score_name)
    made = [f"a run of {run.record.model} in {out}: {scores} ({MODEL} is epoch {metrics['chosen_epoch']})"]
    for line in [*further_scores(run, metrics), *agreement_lines(metrics)]:
        log.info("%s", line)
    analysis = {"analysis": "variables"} if run.config["dataset"].get("inputs") else {}
    return Outcome(metrics, made, invocation("evaluate", {"runs": [out], **analysis}), metrics[run.record.chosen_by])


def _review(out: Path) -> list[str]:
    from whisker.runs.health import diagnose, diagnose_folds

    config = read_config(out)
    problem = diagnose_folds(fold_runs(config, out)) if folds_to_fit(config) else diagnose(Run.open(out))
    return [] if problem is None else [f"This fit went wrong ({problem.kind}). {problem}"]


FIT = Job("train", _task, _continues, prepare, is_secondary, open_groups=("trainer",), review=_review)
