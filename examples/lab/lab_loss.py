"""A loss of your own: ``loss=focal``."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from whisker.training.data import Batch
from whisker.training.losses import CrossEntropy


class Focal(CrossEntropy):
    """Cross-entropy that weighs easy examples less."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, output: Tensor, batch: Batch) -> Tensor:
        surprise = cross_entropy(output, batch["label"], reduction="none")
        return ((1 - (-surprise).exp()) ** self.gamma * surprise).mean()
