"""What is said of a run that was trained without labels: that this helped, and that it collapsed.

The limits on the effective rank were set with the runs of ``simclr/collapsed`` in view, so that row is no fresh test.
"""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import whisker
from benchmarks.nulls.accuracy import Network, best_epoch, counted, new_objects
from benchmarks.nulls.claim import LEVEL, Claim
from whisker.analysis.self_supervised import gain_from_training, training_helps
from whisker.runs.health import COLLAPSED, diagnose
from whisker.runs.run import Run

EPOCHS = 10
FEW_SHAPES = {
    "objects.classes": ["mug", "table"],
    "objects.per_class": 4,
    "objects.dev_share": 0,
    "objects.test_share": 0,
    "protocol": "upright",
    "protocol.rate": 30,
    "groups": {"train": 2, "val": 1, "dev": 0, "test": 0},
    "workers": 1,
}
SHORT_RUN = {
    "loss": "simclr",
    "model.small.conv_divisor": 32,
    "batch_size": 16,
    "trainer": "cpu",
    "trainer.max_epochs": 3,
    "trainer.check_val_every_n_epoch": 3,
    "schedule": "constant",
    "logger": "none",
}


def training_is_said_to_help(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 80)
    trained = counted([best_epoch(rng, facts, Network(0.5 + 1.5 * planted), EPOCHS)], facts, choices=EPOCHS)
    untrained = counted([Network(0.5).logits(rng, facts)], facts)
    return training_helps(gain_from_training(trained, untrained, LEVEL), LEVEL, models=1)


@cache
def few_shapes() -> tempfile.TemporaryDirectory[str]:
    """A folder with a small dataset in it, which lasts as long as the process."""
    folder = tempfile.TemporaryDirectory()
    whisker.make_dataset(None, Path(folder.name, "data"), options=FEW_SHAPES, progress=False)
    return folder


def is_called_collapsed(rng: np.random.Generator, planted: bool) -> bool:
    """A real run on two classes, which need few directions. If planted, weight decay wipes out its weights."""
    options = SHORT_RUN | {"seed": int(rng.integers(2**31))}
    if planted:
        options |= {"optimizer.lr": 0.01, "optimizer.weight_decay": 100}
    with tempfile.TemporaryDirectory() as out:
        whisker.fit("spatiotemporal_few", Path(few_shapes().name, "data"), out=out, options=options, progress=False)
        problem = diagnose(Run.open(out))
    return problem is not None and problem.kind == COLLAPSED


CLAIMS = [
    Claim(
        "simclr/helps",
        "Training without labels helps",
        f"A probe as good as the untrained trunk's, and the best of {EPOCHS} epochs on these 80 objects",
        training_is_said_to_help,
    ),
    Claim(
        "simclr/collapsed",
        "A contrastive run collapsed",
        "Real runs of 12 steps on eight simulated mugs and tables",
        is_called_collapsed,
        needs_fit=True,
    ),
]
