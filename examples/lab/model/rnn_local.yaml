# @package _global_
defaults:
  - rnn
  - _self_

network: {name: rnn_local, label: RNN_local, published: null}

model:
  skips: [[2, 7]]
  feedback: [[2, 2], [3, 3], [4, 4], [7, 5]]
  cell: gru
