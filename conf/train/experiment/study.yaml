# @package _global_
# Sixteen runs that test the conclusions of Zhuang et al. (2017) at equal CPU time. See docs/results.md.
defaults:
  - override /trainer: cpu

trainer:
  cpu_minutes: 10

jobs:  # each entry is a grid, written as after -m
  - ["model=temporal_spatial,spatial_temporal,spatiotemporal,spatiotemporal_more,rnn_feedback"]
  - ["model=feedback_control,spatiotemporal_1c2f,spatiotemporal_random"]
  - ["model=temporal_spatial,rnn_feedback", "seed=1,2,3,4"]
