# @package _global_
# The runs that test the conclusions of Zhuang et al. (2017). See docs/results/papers.md.
# Every network is trained by the same rule, until it has stopped improving on the dev split.
defaults:
  - override /schedule: plateau

schedule:
  patience: 4
  factor: 0.1
  epochs_after: 2

trainer:
  max_epochs: 60

jobs:  # each entry is a grid, written as after -m
  - ["model=rnn_feedback,feedback_control,temporal_spatial", "seed=0,1,2"]
  - ["model=rnn_feedback,temporal_spatial", "seed=3,4"]  # comparing RDMs takes five seeds
  - ["model=rnn_lstm,rnn_gru,spatiotemporal_few,spatiotemporal,spatiotemporal_more"]
  - ["model=spatiotemporal_1c2f,spatiotemporal_random,spatial_temporal"]
