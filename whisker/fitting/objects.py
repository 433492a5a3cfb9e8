"""From a resolved config to the objects that training takes. The cheap ones are built and checked first."""

import inspect
import logging
import re
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from torch import nn

from sim.stored import file_digest
from whisker.checks import number, one_of, whole_number
from whisker.errors import InputError, is_out_of_memory
from whisker.fitting.own_network import PlainNetwork, adapted
from whisker.jobs.config import maker
from whisker.networks.targets import QUANTITIES
from whisker.release import VERSION
from whisker.runs.load import build_network
from whisker.runs.run import RECORD, Record, Run, model_file
from whisker.training.capture import check_capture
from whisker.training.data import Batch, Data, Rank
from whisker.training.learner import TrainOptions
from whisker.training.losses import Loss
from whisker.training.real_valued import Gaussian, suited_to
from whisker.training.run_length import RunLength, limited
from whisker.training.scoring import Scorer
from whisker.training.sweep_data import SweepData

log = logging.getLogger(__name__)

Config = Mapping[str, Any]


def assemble(
    config: Config, arguments: Config, rank: Rank, source: Path, module: nn.Module | None = None
) -> tuple[Scorer, TrainOptions]:
    """Build the parts, and check that they suit each other.

    Parameters
    ----------
    arguments
        The trainer's, as `whisker.training.lightning_setup.checked_arguments` gives them.
    source
        The folder that the run carries on from, if that holds a run.
    module
        A network to train in place of that of the config.
    """
    one_of("test", config["test"], (True, False))
    rdm = {name: whole_number(f"rdm.{name}", config["rdm"][name], least=2) for name in ("examples", "units")}
    checkpoint_seconds = 60 * number("checkpoint_minutes", config["checkpoint_minutes"], 0)
    limits = {name: arguments.get(name) for name in ("limit_val_batches", "limit_test_batches")}
    for name, limit in limits.items():
        limited(1, limit, name)
    RunLength.plan(2**62, config["batch_size"], rank.world_size, arguments)
    optimizer = _optimizer(config["optimizer"], arguments["precision"], rank.device)
    schedule = build_part(config, "schedule")
    loss = build_part(config, "loss")
    data = build_data(config, source)
    if loss.kind != data.kind:
        raise InputError(loss.mismatch(data))
    loss = suited_to(data, loss)
    if isinstance(loss, Gaussian) and config["choices"].get("poisson_was_asked_for"):
        raise InputError("loss=poisson does not suit these responses, whose likelihood is Gaussian. Leave loss= off.")
    loss.prepare(data)
    watched = tuple(split for split in ("val", "dev") if split in data.counts)
    if not watched:
        raise InputError(
            "The dataset has neither val nor dev examples, so no checkpoint could be chosen. Simulate it again with "
            "groups.val=1 or, for a table of trials, with a column `split` that gives some rows to val."
        )
    length = RunLength.plan(data.counts["train"], _batch_size(config, data), rank.world_size, arguments)

    network_class = target_of(config["model"]) if module is None else type(module)
    loss.check_setup(network_class, length.batch_size, length.accumulate)
    network, sizes = _network(config, data, loss, module)
    if arguments.get("capture"):
        check_capture(network, rank.device)
    scorer = Scorer(network, loss, data, rank, length.batch_size, sizes, limits)
    loss.connect(scorer)
    options = TrainOptions(
        length=length,
        schedule=schedule,
        optimizer=optimizer,
        seed=config["seed"],
        chosen_by=f"{watched[-1]}/{loss.score}",
        watched=watched,
        rdm=rdm,
        checkpoint_seconds=checkpoint_seconds,
        log_every=arguments["log_every_n_steps"],
        show_progress=arguments.get("enable_progress_bar", True),
        capture=arguments.get("capture", False),
    )
    return scorer, options


def _batch_size(config: Config, data: Data) -> int:
    """A size that the user did not choose shrinks to a small dataset. Most numbers of GPUs divide a power of 2."""
    size, examples = config["batch_size"], data.counts["train"]
    if size <= examples or not config["choices"].get("default_batch_size"):
        return size
    smaller = 2 ** (examples.bit_length() - 1)
    log.info(
        "The dataset has %d training examples, so a batch takes %d of them in place of %d.", examples, smaller, size
    )
    return smaller


def target_of(config: Config) -> Any:
    return instantiate({"_target_": config["_target_"]}, _partial_=True).func


def build_part(config: Config, name: str, **keywords: Any) -> Any:
    """The schedule, loss or dataset. The ``keywords`` are added to its settings."""
    try:
        return maker(config[name])(**keywords)
    except TypeError as error:
        raise InputError(f"The settings of {name} do not suit {config[name]['_target_']}: {error}") from error


def build_data(config: Config, source: Path) -> Data:
    """The dataset. If ``source`` holds a run, it may ask for that run's own neurons and split."""
    target = target_of(config["dataset"])
    keywords: dict[str, Any] = {}
    if isinstance(target, type) and issubclass(target, SweepData) and config["dataset"].get("path", "") is None:
        from whisker.tasks.dataset import builtin_dataset, builtin_dataset_of_run  # only these need the simulator

        if (source / RECORD).exists():
            keywords["path"] = str(builtin_dataset_of_run(Run.open(source).record.dataset["location"]))
        else:
            keywords["path"] = str(builtin_dataset())
    if (source / RECORD).exists() and takes(target, "earlier_run"):
        keywords["earlier_run"] = source
    return build_part(config, "dataset", **keywords)


def takes(target: Any, keyword: str) -> bool:
    """Whether the class names this parameter, or hands its further keywords to a base class that does."""
    for each in getattr(target, "__mro__", [target]):
        parameters = inspect.signature(each).parameters
        if keyword in parameters:
            return True
        if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
            break
    return False


def _optimizer(config: Config, precision: str, device: torch.device) -> Callable[..., torch.optim.Optimizer]:
    make = maker(config)
    # A fused step is several times faster, and skips an overflow in float16 without waiting for the device. But SGD's
    # would then start from momenta that were never set, and Adagrad's is for CPUs.
    is_adam = target_of(config) in (torch.optim.Adam, torch.optim.AdamW)
    fusable = is_adam or (device.type == "cpu" and precision != "16-mixed")
    if fusable and "fused" in inspect.signature(make).parameters and "fused" not in config:
        make = partial(make, fused=True)
    try:
        make([torch.zeros(1, requires_grad=True)])
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The settings of optimizer do not suit {config['_target_']}: {error}") from error
    return make


def _network(config: Config, data: Data, loss: Loss, module: nn.Module | None) -> tuple[Any, dict[str, int]]:
    """The network and its layers' sizes, found by showing it two examples."""

    def first_batch() -> Batch:
        return data.on_device(next(iter(data.batches("train", 2, Rank()))))

    batch = first_batch()
    torch.manual_seed(config["seed"])
    try:
        network: Any = (
            build_network(config["model"], data.network_arguments)
            if module is None
            else adapted(module, data, config["model"])
        )
        if not hasattr(network, "observe"):
            raise InputError(
                f"{type(network).__name__} has no method `observe`, which gives the output and each layer's responses. "
                "Derive it from whisker.networks.base.TactileNetwork: see docs/howto/extend.md."
            )
        data.connect(network.module if isinstance(network, PlainNetwork) else network)
        batch = first_batch()  # now with whatever the network asked for
        with torch.no_grad():
            output, activations = network.eval().observe(data.inputs(batch), **data.options(batch))
    except (TypeError, RuntimeError, IndexError) as error:
        if is_out_of_memory(error):
            raise
        unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))  # Python's words
        if unknown and unknown[1] in config["model"]:
            raise InputError(
                f"The network {config['network']['name']} has no option model.{unknown[1]}, which its config, the "
                "recipe or the command line sets."
            ) from error
        raise InputError(
            f"The network {config['network']['name']} cannot take this dataset's examples, which have the shape "
            f"{tuple(data.inputs(batch).shape[1:])}. {type(error).__name__}: {error}"
        ) from error
    loss.check(output, data)
    return network.train(), {layer: responses[0].numel() for layer, responses in activations.items()}


def starting_weights(config: Config) -> str | None:
    """A hash of the other run's weights that the trunk starts from, if there is such a run and it is still there."""
    other = (config.get("readout") or {}).get("run")
    if other is None or not Path(str(other)).expanduser().exists():
        return None
    return file_digest(model_file(str(other)))


def new_record(config: Config, scorer: Scorer, options: TrainOptions, precision: str) -> Record:
    network, identity = scorer.network, config["network"]
    return Record(
        id=uuid.uuid4().hex[:12],
        kind=scorer.data.kind,
        model=identity["name"],
        label=identity.get("label") or identity["name"],
        family=identity.get("family", "other"),
        published=identity.get("published") or {},
        size=config["size"],
        experiment=config["choices"].get("experiment"),
        seed=config["seed"],
        parameters=sum(weight.numel() for weight in network.parameters() if weight.requires_grad),
        units=network.units() if hasattr(network, "units") else sum(scorer.sizes.values()),
        layers=list(scorer.sizes),
        dataset=scorer.data.identity,
        targets=scorer.data.network_arguments["targets"] if scorer.data.kind == QUANTITIES else [],
        chosen_by=options.chosen_by,
        precision=precision,
        signs_checkpoints=True,
        started_from=starting_weights(config),
        devices=scorer.rank.world_size,
        versions={"vibrissa": VERSION, "torch": version("torch"), "lightning": version("lightning")},
    )
