"""Training each kind of whisker network. The steps are capped, so growth shows what else depends on the data's size."""

from typing import Any

from benchmarks.features.case import Case, Floor, Size
from benchmarks.features.datasets import OBJECTS, repeated_sweeps, sweeps
from benchmarks.features.jobs import command, job_case

STEPS, BATCH = 10, 32
BRIEF = {"trainer.max_epochs": 1, "trainer.limit_val_batches": 1, "test": False}
MODELS = ("spatiotemporal", "temporal_spatial", "spatial_temporal", "rnn_feedback", "best")
VARIANTS: dict[str, dict[str, Any]] = {
    "gated cells": {"model": "rnn_feedback", "model.cell": "gru", "model.cell_nodes": "all"},
    "attender": {"model.attender": "transformer"},
    "noisy sensor": {"sensor": "noisy"},
    "afferent sensor": {"sensor": "afferents"},
    "regression": {"loss": "regression", "dataset.target": "size"},
    "simclr": {"loss": "simclr"},
}
"""Of ``temporal_spatial``, unless they name another model."""


def _case(name: str, own: dict[str, Any]) -> Case:
    def options(scale: int) -> dict[str, Any]:
        steps = {"trainer.max_steps": STEPS if scale > 1 else 1, "batch_size": BATCH}
        return {"model": "temporal_spatial", "dataset.path": repeated_sweeps(scale)} | BRIEF | steps | own

    size = Size(OBJECTS, f"examples, capped at {STEPS} steps of {BATCH}", study=250)
    return job_case("train", name, size, options, flat=True)


def _one_step(_: int) -> dict[str, Any]:
    return {"model": "temporal_spatial", "dataset.path": sweeps(1), "logger": "wandb", "trainer.max_steps": 1} | BRIEF


CASES = [
    Case(
        "one step with a W&B log",
        None,
        command("train", _one_step),
        floor=Floor("import lightning", lambda _: ["-c", "import lightning"]),
    ),
    *(_case(model, {"model": model}) for model in MODELS),
    *(_case(name, own) for name, own in VARIANTS.items()),
]
