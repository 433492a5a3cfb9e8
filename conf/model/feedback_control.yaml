# @package _global_
# rnn_feedback without its feedback edges, and otherwise the same. It is not one of the paper's networks.
defaults:
  - rnn_feedback
  - _self_

network:
  name: feedback_control
  label: RNN_ctl
  published: null

model:
  feedback: []
