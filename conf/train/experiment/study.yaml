# @package _global_
# Sixteen runs that test the conclusions of Zhuang et al. (2017). See docs/results.md.
# Each network gets the steps that it took in 10 CPU minutes on that page's machine, so the study is the same on any other.
defaults:
  - override /trainer: cpu

trainer:
  max_epochs: -1

jobs:  # each entry is a grid, written as after -m
  - ["model=temporal_spatial", "trainer.max_steps=7300"]
  - ["model=spatial_temporal", "trainer.max_steps=5500"]
  - ["model=spatiotemporal", "trainer.max_steps=5900"]
  - ["model=spatiotemporal_more", "trainer.max_steps=4200"]
  - ["model=rnn_feedback,feedback_control", "trainer.max_steps=2600"]  # the control is quicker, but gets no more steps
  - ["model=spatiotemporal_1c2f", "trainer.max_steps=8200"]
  - ["model=spatiotemporal_random", "trainer.max_steps=7200"]
  - ["model=temporal_spatial", "trainer.max_steps=7300", "seed=1,2,3,4"]
  - ["model=rnn_feedback", "trainer.max_steps=2600", "seed=1,2,3,4"]
