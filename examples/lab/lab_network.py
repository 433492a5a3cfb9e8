"""A network of your own: ``model=whisker_mlp``."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from whisker.networks.base import Recorder, TactileNetwork
from whisker.networks.maps import FeatureMap
from whisker.shards.layout import SignalLayout


class WhiskerMLP(TactileNetwork):
    """Summarise each whisker's time course, then mix the whiskers."""

    def __init__(self, layout: SignalLayout, classes: Sequence[str], width: int, **options: Any) -> None:
        super().__init__(layout, classes, **options)
        self.each = nn.Linear(layout.samples * self.sensor.channels, width)
        self.mix = nn.Linear(len(layout.whiskers) * width, 4 * width)
        self.add_head()

    def trunk(self, touch: FeatureMap, record: Recorder) -> Tensor:
        signals = touch.dense()  # (sweep, time, whisker, channel), scaled
        each = self.each(signals.transpose(1, 2).flatten(2)).relu()
        record("each", each)
        mixed = self.mix(each.flatten(1)).relu()
        record("mixed", mixed)
        return mixed
