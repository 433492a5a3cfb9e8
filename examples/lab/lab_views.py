"""A loss that runs the network twice in each step: ``loss=consistent``."""

from torch import Tensor, nn

from whisker.training.data import Batch, Data
from whisker.training.losses import CrossEntropy


class Consistent(CrossEntropy):
    """Cross-entropy, plus a cost for changing one's mind when every load is stronger."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def step(self, network: nn.Module, data: Data, batch: Batch) -> tuple[Tensor, Tensor]:
        signals, options = data.inputs(batch), data.options(batch)
        logits = network(signals, **options).float()
        stronger = network(self.factor * signals, **options).float()
        change = (logits.softmax(1) - stronger.softmax(1)).square().sum(1).mean()
        return logits, self(logits, batch) + change
