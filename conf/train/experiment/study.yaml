# @package _global_
# Sixteen runs that test the conclusions of Zhuang et al. (2017), each in 10 CPU minutes. See docs/results.md.
defaults:
  - override /trainer: cpu

trainer:
  cpu_minutes: 10

jobs:  # each entry is a grid, written as after -m
  - ["model=temporal_spatial,spatial_temporal,spatiotemporal,spatiotemporal_more,rnn_feedback"]
  # The control is quicker, so it is held to the steps that rnn_feedback takes. On another machine, match them again.
  - ["model=feedback_control", "trainer.max_steps=2500"]
  - ["model=spatiotemporal_1c2f,spatiotemporal_random"]
  - ["model=temporal_spatial,rnn_feedback", "seed=1,2,3,4"]
