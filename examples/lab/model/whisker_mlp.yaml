# @package _global_
defaults:
  - override /dataset: sweeps
  - override /loss: cross_entropy

network:
  name: whisker_mlp
  family: mine

model:
  _target_: lab_network.WhiskerMLP
  width: 16
