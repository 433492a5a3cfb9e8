"""Building a network from its config, and loading the one that a run chose."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import nn

from whisker.errors import InputError
from whisker.runs.checkpoints import read_checkpoint
from whisker.runs.run import MODEL, model_file
from whisker.runs.trust import check_stored
from whisker.shards.layout import SignalLayout


def build(config: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
    """Call a config's ``_target_``. The further arguments bypass OmegaConf, which would rewrite and resolve them."""
    return instantiate(config, _partial_=True, _convert_="all")(*args, **kwargs)


def build_network(config: Mapping[str, Any], inputs: Mapping[str, Any]) -> nn.Module:
    """The network of a config, sized by the plain values ``inputs`` that its dataset supplies."""
    if "layout" in inputs:
        inputs = {**inputs, "layout": SignalLayout.from_dict(inputs["layout"])}
    if "layout" in inputs and "population" in inputs:
        from whisker.networks.neurons import for_neurons

        return for_neurons(partial(build, config), config, **inputs)
    return build(config, **inputs)


def load_model(run: str | Path, trust: str | Sequence[str] = (), trained: bool = True) -> Any:
    """The network that a run chose, on the CPU and in eval mode.

    Parameters
    ----------
    run
        A run folder, or a copy of its ``model.pt``.
    trust
        For a network from outside Vibrissa, the module that defines it. No other foreign code is run.
    trained
        False gives a baseline: the weights that the run started from, with what it fitted to its input.
    """
    path = model_file(run)
    stored = read_checkpoint(path)
    if "history" in stored:
        raise InputError(f"{path} is only for resuming. Load the run's folder, or its {MODEL}.")
    try:
        check_stored(stored["model"], path, trust)
        with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's random numbers
            torch.default_generator.manual_seed(stored["seed"])
            network = build_network(stored["model"], stored["inputs"])
        fitted = ("scaling.", "contacts.")
        kept = {name: value for name, value in stored["weights"].items() if trained or any(f in name for f in fitted)}
        network.load_state_dict(kept, strict=trained)
    except (InstantiationException, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot rebuild the network in {path}: {error}") from error
    return network.eval()
