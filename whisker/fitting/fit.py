"""``whisker.fit``: the job of ``whisker-train``, for data and networks that may be in memory."""

from __future__ import annotations

import copy
import json
import logging
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
from omegaconf import DictConfig

from neuro.recordings.experiment import Experiment
from whisker.errors import InputError
from whisker.files import absolute
from whisker.fitting.folds import fold_configs, fold_runs, neuron_scores
from whisker.fitting.job import FIT, fit_config, prepare
from whisker.formats import reading
from whisker.jobs.calling import call, with_arguments
from whisker.jobs.config import plain
from whisker.jobs.job import Outcome
from whisker.jobs.overrides import literal
from whisker.runs.folds import folds_to_fit, has_begun
from whisker.runs.run import MODEL, SHARDS, Run, read_config
from whisker.runs.scores import scores_in_a_line
from whisker.shards.manifest import FORMAT, MANIFEST
from whisker.training.stops import Stopped

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitResult:
    """A fitted network with its scores. If it has a ``path``, it can stand wherever a run folder is asked for.

    Attributes
    ----------
    model
        The network with the weights of the chosen epoch, on the CPU and in eval mode.
    metrics
        The final scores, as in a run's metrics.json: ``test/bits_per_spike``, ``test/top1``, ``chosen_epoch``, ...
    curves
        Arrays of shape ``(epoch,)``, as in a run's curves.csv: ``epoch``, ``train/loss``, ``val/loss``, ...
    score
        The name of the score that chose the epoch, such as ``bits_per_spike`` or ``top1``.
    path
        The run folder. It is None if no ``out`` was given.
    problem
        If the fit diverged, overfitted, did not learn or has too short a window, the evidence and the remedy.
    folds
        With the option ``dataset.folds``, the result of each fold. The ``metrics`` are then of all their test data,
        with a 95% interval under ``test/SCORE/low`` and ``high``. The ``model`` and ``curves`` are the first fold's.
    neuron_scores
        With that option, each neuron's score, interval and correlations: lists by column, as in neurons.csv.

    Examples
    --------
    >>> import neuro, numpy as np, whisker
    >>> stimulus = np.random.default_rng(0).normal(size=(3000, 4))
    >>> experiment = neuro.Experiment(stimulus, stimulus[:, :2] > 1, frame_rate=100)
    >>> result = whisker.fit("ln", experiment, options={"trainer.max_epochs": 2})
    >>> result.score, result.curves["val/loss"].shape, result.path
    ('bits_per_spike', (2,), None)
    """

    model: Any
    metrics: dict[str, Any]
    curves: dict[str, np.ndarray] = field(repr=False)
    score: str
    path: Path | None = None
    problem: str | None = None
    folds: tuple[FitResult, ...] = ()
    neuron_scores: dict[str, list[Any]] | None = None

    def __fspath__(self) -> str:
        if self.path is None:
            raise InputError("This fit left no run folder. Give whisker.fit an out= to keep one.")
        return str(self.path)

    def __repr__(self) -> str:
        scores = scores_in_a_line(self.metrics, self.score)
        place = "" if self.path is None else f", in {self.path}"
        problem = "" if self.problem is None else f". {self.problem}"
        return f"<FitResult of {type(self.model).__name__}: {scores}{place}{problem}>"


def fit(
    model: str | nn.Module | None = None,
    data: Any = None,
    *,
    out: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    progress: bool = True,
) -> FitResult:
    """Train a network, choose its best epoch on the validation data, and score it on the test data.

    This does what ``whisker-train`` does, and gives the same numbers for the same seed. Afterwards your logging, signal
    handlers, thread counts, random state and environment are as they were. An interrupted fit saves a checkpoint if it
    has an ``out``, and raises `KeyboardInterrupt`. Calls from several threads take turns.

    A run cannot rebuild a module of your own. So the module trains on one device, must be given again to resume, and
    gets a report without the analyses that run the network. A config lifts these limits: see docs/howto/extend.md.

    Parameters
    ----------
    model
        The name of a config, such as ``"ln"``, ``"scaffold"`` or ``"rnn_feedback"``, or a torch module of your own.
        A copy of the module is trained, starting from the weights that it has. For spikes, it takes a stimulus of
        shape ``(batch, time, *frame)`` and returns the expected count in each frame, ``(batch, time, neuron)``. The
        option ``model.lags`` says how many frames it looks back over. It may leave out the first ``lags - 1`` bins, as
        a convolution without padding does. For classes, it takes signals of shape
        ``(batch, sweep, time, whisker, link, 2, 3)``, in mN and mN·mm, and returns logits, ``(batch, class)``. For
        ``loss=regression`` it returns one unit for each target and two for an angle, and the fitted copy gives the
        targets in their own units.
    data
        A `neuro.Experiment` or a list of them, or the path of a recording or of a dataset of sweeps. None is the
        built-in data, which are simulated once and then kept in the cache.
    out
        A new folder for the run, which can then be resumed, loaded and evaluated. Without it, nothing is left on disk.
    options
        Options of ``whisker-train`` by name, such as ``{"trainer.max_epochs": 3, "seed": 1}``. To carry a run on, give
        ``{"resume": folder}``.
    config_dir
        A folder of your own configs and modules, as for ``--config-dir``.
    progress
        False hides the progress bars and the messages other than warnings.

    Returns
    -------
    FitResult
        The ``model``, its ``metrics`` and its learning ``curves``.

    Examples
    --------
    >>> import neuro, numpy as np, whisker
    >>> rng = np.random.default_rng(0)
    >>> stimulus = rng.normal(size=(3000, 4))  # (frame, bar)
    >>> counts = rng.poisson(np.exp(stimulus[:, :2] - 1))  # (frame, neuron)
    >>> experiment = neuro.Experiment(stimulus, counts, frame_rate=100)
    >>> result = whisker.fit("ln", experiment, options={"model.lags": 2, "trainer.max_epochs": 2})
    >>> result.metrics["test/bits_per_spike"] > 0.4
    True
    """
    experiments = _experiments(data)
    path = None if experiments else data
    module = None if isinstance(model, str | None) else _copied(model)
    settings = with_arguments(options, {"out": out, "dataset.path": path})
    if experiments and "dataset.path" in settings:
        raise InputError("options has 'dataset.path', but the data are in memory. Leave one out.")
    is_resumed = settings.get("resume") is not None
    if module is None:
        settings = with_arguments(settings, {"model": model})
    elif not is_resumed:
        settings = with_arguments(settings, {"model": _config_for_a_module(data, settings)})
        if hasattr(module, "population") and hasattr(module, "lags"):  # one of our own models of spikes
            settings.setdefault("model.lags", module.lags)
    is_kept = is_resumed or settings.get("out") is not None

    with ExitStack() as stack:
        if not is_kept:
            settings["out"] = Path(stack.enter_context(TemporaryDirectory(prefix="vibrissa-")), "run")
            settings.setdefault("logger", "none")
        task = _Fitting(module, experiments, is_kept)
        job = replace(FIT, task=task.run, prepare=task.prepare)
        try:
            outcome = call(job, settings, config_dir, progress)
        except Stopped as stop:
            stack.close()
            if is_kept:
                log.warning("Stopped. To carry on, add options={'resume': %r}.", str(task.folder))
            signal.raise_signal(stop.number)  # now that the run is saved, the caller's own handler answers it
            raise KeyboardInterrupt from None
        config = read_config(outcome.folder)
        runs = fold_runs(config, outcome.folder) if folds_to_fit(config) else [Run.open(outcome.folder)]
        results = [_result(run, module, is_kept) for run in runs]
        whole = replace(results[0], metrics=dict(outcome.metrics), problem=" ".join(outcome.findings) or None)
        if not folds_to_fit(config):
            return whole
        path = outcome.folder if is_kept else None
        return replace(whole, path=path, folds=tuple(results), neuron_scores=neuron_scores(runs))


def _result(run: Run, module: nn.Module | None, is_kept: bool) -> FitResult:
    """With the run's chosen weights, in a copy of the ``module`` if it was given one."""
    from whisker.fitting.own_network import load_weights
    from whisker.runs.load import load_model

    if module is None:
        network = load_model(run.path, trust=_modules_named(run.config["model"]))
    else:
        network = load_weights(copy.deepcopy(module), run.path / MODEL)
    return FitResult(network, run.metrics, run.curves, run.record.score_name, run.path if is_kept else None)


@dataclass
class _Fitting:
    """The task of a call from Python."""

    network: Any
    experiments: list[Experiment]
    is_kept: bool
    folder: Path | None = None

    def prepare(self, cfg: DictConfig) -> DictConfig:
        cfg = prepare(cfg, None if self.network is None else type(self.network).__name__)
        if self.experiments and cfg.resume is None:
            folder = cfg.dataset.get("shards") or Path(cfg.out, SHARDS)
            cfg.dataset.path = literal(str(absolute(folder)))
        return cfg

    def run(self, cfg: DictConfig, out: Path) -> Outcome:
        self.folder = out
        had_shards = (out / SHARDS).exists()  # those of a run that was killed early may be the only copy of its data
        try:
            if self.experiments:
                config = plain(cfg)
                for own in fold_configs(config, out) if folds_to_fit(config) else [config]:
                    _write_shards(own, self.experiments)
            elif not self.is_kept and cfg.dataset.path is not None and cfg.dataset.get("shards", "") is None:
                cfg.dataset.shards = literal(str(out / SHARDS))
            return fit_config(plain(cfg), out, self.network)
        except BaseException:
            if not had_shards and not has_begun(out):  # the folder must be free for the corrected call
                shutil.rmtree(out / SHARDS, ignore_errors=True)
            raise


def _write_shards(config: dict[str, Any], experiments: list[Experiment]) -> None:
    """Keep the experiments in the run's folder, from which each of its processes, and any later resuming, reads."""
    from whisker.fitting.objects import build_part, takes, target_of

    if not takes(target_of(config["dataset"]), "experiments"):
        raise InputError(
            f"model={config['choices']['model']} learns from whisker signals, not from a neuro.Experiment. Give it a "
            "dataset's folder, or choose a model of spikes: glm, ln, nim, shared_subunits, deep_cnn or scaffold."
        )
    folder = Path(config["dataset"]["path"] or "")
    if config["resume"] is None and not (folder / MANIFEST).exists():
        build_part(config, "dataset", path=None, experiments=experiments, shards=folder)
        return
    with TemporaryDirectory(prefix="vibrissa-") as scratch:
        given = build_part(config, "dataset", path=None, experiments=experiments, shards=Path(scratch))
    if given.identity["fingerprint"] != build_part(config, "dataset").identity["fingerprint"]:
        raise InputError(
            f"These are other data than those in {folder}, which were left as they are. To resume a run, leave the "
            "data off. For a new one, give a new folder."
        )


def _experiments(data: Any) -> list[Experiment]:
    """The experiments, if the data are in memory."""
    if isinstance(data, str | os.PathLike | None):
        return []
    if isinstance(data, Experiment):
        return [data]
    if isinstance(data, Mapping):
        raise InputError("data is a dict. Read it first, with any options that it needs: whisker.read_recording(data).")
    if isinstance(data, Sequence) and data and all(isinstance(each, Experiment) for each in data):
        return list(data)
    raise InputError(
        f"data is a {type(data).__name__}. Give a path, or wrap arrays as neuro.Experiment(stimulus, counts), alone or "
        "in a list."
    )


def _copied(model: Any) -> nn.Module:
    from torch import nn

    if not isinstance(model, nn.Module):
        raise InputError(f"model must be the name of a config, such as 'ln', or a torch.nn.Module, not {model!r:.80}.")
    return copy.deepcopy(model).cpu()


def _config_for_a_module(data: Any, settings: Mapping[str, Any]) -> str:
    """A module says nothing of what it predicts, so the data must."""
    if data is None:
        raise InputError("A module of your own needs data: a neuro.Experiment, or the path of a recording or dataset.")
    holds_sweeps = isinstance(data, str | os.PathLike) and _holds_sweeps(Path(data).expanduser())
    return "shared/own_classifier" if holds_sweeps and "dataset.spikes" not in settings else "shared/own_encoder"


def _holds_sweeps(folder: Path) -> bool:
    if not (folder / MANIFEST).is_file():
        return False
    with reading(folder / MANIFEST):
        return json.loads((folder / MANIFEST).read_bytes()).get("format") == FORMAT


def _modules_named(config: Any) -> list[str]:
    """Those that the config of a network calls. The caller has just had them run, and so trusts them."""
    if isinstance(config, list):
        return [name for each in config for name in _modules_named(each)]
    if not isinstance(config, dict):
        return []
    own = [config["_target_"].rpartition(".")[0]] if "_target_" in config else []
    return own + _modules_named(list(config.values()))
