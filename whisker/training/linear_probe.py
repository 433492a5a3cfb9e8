"""A linear probe: logistic regression from a trunk's features to the classes, which leaves the trunk as it is."""

import torch
from torch import Tensor
from torch.nn import functional as F

STRENGTHS = (1e-1, 1e-2, 1e-3, 1e-4)
"""Of the ridge penalty, in nats for a weight of 1 on a feature of unit variance. The strongest is tried first."""
ITERATIONS = 50
FOLDS = 4


def fit_probe(features: Tensor, labels: Tensor, groups: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Fit multinomial logistic regression, with the penalty that best predicts a quarter of the examples from the rest.

    Parameters
    ----------
    features
        ``(example, feature)``, in any units.
    labels
        ``(example,)``, from 0 to ``classes - 1``.
    groups
        ``(example,)``. Examples that share a number, such as those of one object, are held out together.

    Returns
    -------
    The weight ``(class, feature)`` and the bias ``(class,)`` that give logits from the features as they are.
    """
    mean, spread = features.mean(dim=0), features.std(dim=0, correction=0)
    # A unit that is all but silent here must not be blown up, for it may answer strongly to a new example.
    spread = spread + 0.1 * spread.mean() + 1e-4 * mean.abs().mean() + 1e-20
    standard = F.pad((features - mean) / spread, (0, 1), value=1.0)
    held = _held_out(groups, classes)

    strength, weights = STRENGTHS[0], standard.new_zeros(standard.shape[1], classes)
    if not held.all():  # a single example leaves nothing to choose a penalty by
        tried = []
        for strength in STRENGTHS:
            weights = _fitted(weights, standard[~held], labels[~held], strength)
            tried.append((F.cross_entropy(standard[held] @ weights, labels[held]).item(), strength, weights))
        _, strength, weights = min(tried, key=lambda each: each[0])
    weights = _fitted(weights, standard, labels, strength)
    weight = weights[:-1].T / spread
    return weight, weights[-1] - weight @ mean


def _held_out(groups: Tensor, classes: int) -> Tensor:
    """Every fourth group. With so few groups that this could be all of a class, it is every fourth example."""
    distinct, place = groups.unique(return_inverse=True)
    if len(distinct) < FOLDS * classes:
        place = torch.arange(len(groups), device=groups.device)
    return place % FOLDS == 0


def _fitted(start: Tensor, standard: Tensor, labels: Tensor, strength: float) -> Tensor:
    """The weights ``(feature, class)`` at the least penalised loss. The last row is the bias, which has no penalty."""
    weights = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = F.cross_entropy(standard @ weights, labels) + strength / 2 * weights[:-1].square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return weights.detach()
