# @package _global_
defaults:
  - rnn_bypass
  - _self_

network: {name: rnn_adapting, label: RNN_adapt, published: null}

model:
  cell: {_target_: lab_cell.Adapting, memory: 0.8}
