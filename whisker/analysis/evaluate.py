"""``whisker.evaluate``: the job of ``whisker-evaluate``, from Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whisker.analysis.job import EVALUATE
from whisker.jobs.calling import call, with_arguments
from whisker.report.content import REPORT


@dataclass(frozen=True)
class Report:
    """What an evaluation found, and where its page, figures and tables are.

    Attributes
    ----------
    path
        The folder, which holds report.html, ``figures/`` and ``tables/``.
    findings
        The report's conclusions, as sentences.
    metrics
        Its numbers by name, as in its metrics.json.

    Examples
    --------
    >>> import neuro, numpy as np, whisker
    >>> stimulus = np.random.default_rng(0).normal(size=(3000, 4))
    >>> experiment = neuro.Experiment(stimulus, stimulus[:, :2] > 1, frame_rate=100)
    >>> run = whisker.fit("ln", experiment, out="run", options={"trainer.max_epochs": 1, "logger": "none"})
    >>> report = whisker.evaluate(run, out="report", options={"analysis": "filters", "logger": "none"})
    >>> report.page.as_posix()
    'report/report.html'
    """

    path: Path
    findings: list[str]
    metrics: dict[str, Any]

    @property
    def page(self) -> Path:
        """The file to open in a browser."""
        return self.path / REPORT

    def __repr__(self) -> str:
        return "\n".join([f"Report in {self.page}", *(f"- {finding}" for finding in self.findings)])


def evaluate(
    runs: Any = None,
    *,
    out: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    progress: bool = True,
) -> Report:
    """Analyse finished runs and write their report, as ``whisker-evaluate`` does.

    Parameters
    ----------
    runs
        A run folder, a multirun's folder or a result of `whisker.fit` that was given ``out``, or a list of them. A dict
        of such lists groups the runs into named models. None is the latest run under ``outputs/``.
    out
        A new folder for the report. None makes a dated one under ``outputs/``.
    options
        Options of ``whisker-evaluate`` by name, such as ``{"analysis": "ranking", "recordings": "mouse.nwb"}``.
    config_dir
        A folder of your own configs and modules, as for ``--config-dir``.
    progress
        False hides the progress bars and the messages other than warnings.

    Returns
    -------
    Report
        Its ``findings``, its ``metrics``, and the ``page`` that shows them with their figures.

    Examples
    --------
    >>> import neuro, numpy as np, whisker
    >>> stimulus = np.random.default_rng(0).normal(size=(3000, 4))
    >>> experiment = neuro.Experiment(stimulus, stimulus[:, :2] > 1, frame_rate=100)
    >>> run = whisker.fit("ln", experiment, out="run", options={"trainer.max_epochs": 1, "logger": "none"})
    >>> report = whisker.evaluate(["run"], out="report", options={"analysis": "neurons", "logger": "none"})
    >>> report.page.is_file()
    True
    """
    outcome = call(EVALUATE, with_arguments(options, {"runs": runs, "out": out}), config_dir, progress)
    return Report(outcome.folder, list(outcome.findings), dict(outcome.metrics))
