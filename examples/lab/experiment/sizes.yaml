# @package _global_
defaults:
  - override /loss: log_error

dataset:
  _target_: lab_size.Sizes
