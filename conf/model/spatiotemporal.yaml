# @package _global_
# Five convolutions over time and whiskers together, then two dense layers.
defaults:
  - shared/tactile
  - _self_

network:
  name: spatiotemporal
  label: S
  family: spatiotemporal
  published: {top1: 0.125, top5: 0.387, parameters_millions: 22.3, learning_rate: 0.01}

model:
  _target_: whisker.networks.feedforward.Spatiotemporal
  layers:  # sizes are [time, whisker]; only the first convolution is unpadded
    - {conv: [9, 3], width: 96}
    - {pool: [3, 1], stride: [3, 1]}
    - {conv: [3, 3], width: 128}
    - {pool: [3, 3], stride: [2, 2]}
    - {conv: [3, 3], width: 192}
    - {conv: [3, 3], width: 192}
    - {conv: [3, 3], width: 128}
    - {pool: [3, 3], stride: [2, 2]}
  dense: [2048, 1024]  # widths of the trunk's fully connected layers
  head: []  # the same after the sweeps are joined
  grid: false  # true slides over [time, row, column]
  frozen: false  # true trains only the head
