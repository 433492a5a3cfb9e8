# @package _global_
# How whisker.fit trains a torch module of your own on a dataset of sweeps.
network: {}

model: {}

trainer:
  devices: 1
  precision: 32-true
