"""From a config to the plan of its dataset. Only `setup_of` asks whether a config is of sweeps or trials."""

from __future__ import annotations

import logging
import re
import shlex
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from threadpoolctl import threadpool_limits

from neuro.errors import some
from sim.objects import ObjectSet
from sim.tables import ignore_list
from sim.variation import Variation
from whisker.errors import InputError
from whisker.generation.job import was_begun_as
from whisker.generation.plan import DatasetPlan
from whisker.generation.recipe import Recipe
from whisker.generation.sweeps import SweepPlan
from whisker.generation.trials import TrialPlan
from whisker.jobs.config import maker, plain
from whisker.jobs.folders import contents
from whisker.jobs.job import Outcome, invocation
from whisker.jobs.overrides import key_of
from whisker.runs.run import CONFIG
from whisker.shards.manifest import holds_dataset
from whisker.tasks.options import DATASET, DRAW, refuse_options, refuse_simulation_options
from whisker.workers import worker_count

log = logging.getLogger(__name__)


def recipe_from(cfg: DictConfig, lenient: bool = False) -> Recipe:
    """The array, mechanics, protocol and engine that a config chooses. ``lenient`` is as in `Setup.plan`."""
    array_options = _allowing_unused(cfg.array) if lenient else {}
    protocol_options = {"lenient_tables": True} if lenient and "angles" in cfg.protocol else {}
    with threadpool_limits(1):  # the last bits of the damping would otherwise depend on the number of cores
        array = maker(cfg.array)(**array_options)
        mechanics = maker(cfg.mechanics)(array)
    protocol = maker(cfg.protocol)(array, **protocol_options)
    return Recipe(array, mechanics, protocol, maker(cfg.simulator)(), _variation(cfg))


def _variation(cfg: DictConfig) -> Variation:
    options = plain(cfg).get("variation", {})  # a lab's own top-level config may lack it
    known = [field.name for field in fields(Variation)]
    if not isinstance(options, dict) or not set(options) <= set(known):
        raise InputError(
            f"variation={options} must be given by its parts, as in variation.stiffness=0.3: {some(known)}."
        )
    return Variation(**options)


def _allowing_unused(config: DictConfig) -> dict[str, Any]:
    """The option that lets a reader pass over what it does not use, if the reader has one."""
    return {"ignore": [*ignore_list(plain(config)["ignore"]), "*"]} if "ignore" in config else {}


@dataclass(frozen=True)
class Setup(ABC):
    """What the tasks do with a config for one kind of plan."""

    cfg: DictConfig

    @abstractmethod
    def check_options(self) -> None:
        """Refuse options that this kind of plan would not read."""

    @abstractmethod
    def plan(self, lenient: bool = False) -> DatasetPlan:
        """The plan that the config describes. ``lenient`` reads files and splits objects as release 0.1 did."""

    def checked_plan(self, out: Path) -> DatasetPlan:
        """The plan, once any checks that come before the long work have passed. They may leave files in ``out``."""
        if not holds_dataset(out):
            return self.plan()
        try:
            plan = self.plan()
        except InputError:
            earlier = self._begun_leniently(out)
            if earlier is None:
                raise
            return earlier
        return plan if was_begun_as(plan, out) else self._begun_leniently(out) or plan

    def _begun_leniently(self, out: Path) -> DatasetPlan | None:
        """The plan of a dataset that release 0.1 began in the folder. Its files keep the meaning that they had."""
        with suppress(InputError):
            plan = self.plan(lenient=True)
            if was_begun_as(plan, out):
                return plan
        return None

    def draw(self, out: Path) -> Outcome | None:
        """Draw what would be simulated. It is None if there is nothing to draw before a dataset is made."""
        return None

    def holds_failed_check(self, folder: Path) -> bool:
        """Whether the folder holds just what `checked_plan` leaves when it finds a mistake."""
        return False


class SweepSetup(Setup):
    def check_options(self) -> None:
        if self.cfg.task._target_ == DRAW:
            refuse_simulation_options()

    def plan(self, lenient: bool = False) -> SweepPlan:
        cfg = self.cfg
        recipe = recipe_from(cfg, lenient)
        options = _allowing_unused(cfg.objects) if lenient else {}
        if lenient and "exact_shares" in cfg.objects:
            options["exact_shares"] = True
        plan = SweepPlan(maker(cfg.objects)(**options), recipe, plain(cfg)["groups"], cfg.seed)
        if plan.groups["dev"]:
            _warn_of_a_partial_dev(plan.objects)
        return plan


class TrialSetup(Setup):
    def check_options(self) -> None:
        task = self.cfg.task
        if task._target_ not in (DATASET, DRAW):
            raise InputError("protocol=trials is for task=dataset, and for task=draw, which shows its placements.")
        if task.get("dataset") is not None:
            refuse_simulation_options()
        if OmegaConf.is_missing(self.cfg.protocol, "table"):
            raise InputError(
                "protocol=trials needs a table of trials: add protocol.table=FILE. See docs/howto/whisking.md."
            )
        refuse_options("With protocol=trials the table gives the objects and the repeats", "objects|groups")

    def plan(self, lenient: bool = False) -> TrialPlan:
        return TrialPlan.of(recipe_from(self.cfg, lenient), self.cfg.seed)

    def checked_plan(self, out: Path) -> DatasetPlan:
        if holds_dataset(out):
            return super().checked_plan(out)
        plan = self.plan()
        if self.cfg.parts == 1:
            from whisker.tasks import placements  # Matplotlib is slow to import

            workers = worker_count(self.cfg.workers)
            outcome = placements.check_placements(plan, out, workers, placements.MOST_BEFORE_A_JOB)
            log.info("Made %s", outcome.made[0])
        return plan

    def draw(self, out: Path) -> Outcome:
        from whisker.tasks import placements  # Matplotlib is slow to import

        outcome = placements.check_placements(self.plan(), out, worker_count(self.cfg.workers))
        given = HydraConfig.get().overrides.task
        kept = [shlex.quote(text) for text in given if key_of(text).partition(".")[0] not in ("task", "out")]
        return replace(outcome, next=" ".join([invocation("simulate"), *kept]))

    def holds_failed_check(self, folder: Path) -> bool:
        files = [path for name in contents(folder) for path in _files(folder / name)]
        names = {path.relative_to(folder).as_posix() for path in files}
        drawn = {name for name in names if re.fullmatch(r"figures/placements_\d+\.png|tables/placements\.csv", name)}
        return bool(drawn) and names - drawn == {CONFIG}


def setup_of(cfg: DictConfig) -> Setup:
    has_table = "table" in cfg.protocol.keys()  # noqa: SIM118 - `in` alone is false for a value that is missing
    return TrialSetup(cfg) if has_table else SweepSetup(cfg)


def _files(path: Path) -> list[Path]:
    return list(path.iterdir()) if path.is_dir() else [path]


def _warn_of_a_partial_dev(objects: ObjectSet) -> None:
    """``dev`` chooses checkpoints, so it favours a network that never names the classes which it lacks."""
    present = {objects.classes[item.label] for item in objects.objects if item.split == "dev"}
    absent = [name for name in objects.classes if name not in present]
    if present and absent:
        log.warning(
            "The dev split, which chooses checkpoints, has no object of %s. Add objects, or let val choose: "
            "objects.dev_share=0 groups.dev=0",
            some(absent),
        )
