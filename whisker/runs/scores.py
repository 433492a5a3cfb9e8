"""A run's final scores in words, and the scores that stand beside the one that chose its epoch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whisker.runs.run import GIVEN_PAST_SPIKES, PAST_SPIKES, Arrays, Run, read_arrays


def scores_in_a_line(metrics: Mapping[str, Any], name: str) -> str:
    """One score on each split that has it, such as ``val/top1 0.950, test/top1 0.910``."""
    parts = [
        f"{key} {value:.3f}" for key, value in metrics.items() if key.partition("/")[2] == name and value is not None
    ]
    line = ", ".join(parts)
    return f"{line}, {GIVEN_PAST_SPIKES}" if metrics.get(PAST_SPIKES) else line


def logits_and_labels(stored: Arrays) -> tuple[np.ndarray, np.ndarray] | None:
    """Those of a run's stored predictions; None unless they hold a row of logits and a class for each example."""
    logits, labels = stored.get("logits"), stored.get("label")
    if logits is None or labels is None:
        return None
    has_a_row_each = logits.ndim == 2 and labels.shape == logits.shape[:1]
    return (logits, labels) if has_a_row_each and len(labels) else None


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each example, with a mean of 1, that gives every class among them the same total."""
    _, place, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return len(labels) / (len(sizes) * sizes[place])


def has_unequal_classes(labels: np.ndarray) -> bool:
    return bool(np.ptp(np.unique(labels, return_counts=True)[1]))


def balanced_scores(stored: Arrays) -> dict[str, float]:
    """A classifier's top-1 averaged over the classes that have examples, and the most that guessing gives there.

    Predictions that are not a row of logits and a class for each example have no such scores.
    """
    found = logits_and_labels(stored)
    if found is None:
        return {}
    logits, labels = found
    is_right = logits.argmax(axis=1) == labels
    return {
        "balanced_top1": float(np.mean(class_weights(labels) * is_right)),
        "balanced_chance": 1 / len(np.unique(labels)),
    }


def further_scores(run: Run, metrics: Mapping[str, Any]) -> list[str]:
    """Sentences on the strictest split: a regression's errors, a probe's baseline, or accuracy by unequal classes."""
    split = next((split for split in ("test", "dev", "val") if f"{split}/loss" in metrics), None)
    sentences = []
    for target in run.record.targets:
        ending = f"/{target['name']}" if len(run.record.targets) > 1 else ""
        error, guess = (metrics[f"{split}/{name}{ending}"] for name in ("mae", "guess_mae"))
        unit = f" {target['unit']}".rstrip()
        if error is not None:
            sentences.append(
                f"On {split}, the mean absolute error of {target['name']} is {error:.3g}{unit}. Guessing the training "
                f"mean gives {guess:.3g}{unit}."
            )
    untrained = metrics.get(f"{split}/untrained_top1")
    if untrained is not None:
        sentences.append(
            f"On {split}, a linear probe names {metrics[f'{split}/top1']:.1%} from the trunk that was trained without "
            f"labels, and {untrained:.1%} from the same trunk untrained."
        )
    balanced = metrics.get(f"{split}/balanced_top1")
    if balanced is not None and has_unequal_classes(read_arrays(run.path / "predictions" / f"{split}.npz")["label"]):
        sentences.append(
            f"The classes of {split} are of unequal size. Averaged over them, top-1 is {balanced:.1%}, where chance "
            f"is {metrics[f'{split}/balanced_chance']:.1%}."
        )
    return sentences
