# @package _global_
# A chain of eight nodes, each with a decaying memory.
defaults:
  - shared/tactile
  - _self_

network:
  name: rnn
  label: RNN
  family: recurrent
  published: {top1: 0.098, top5: 0.336, parameters_millions: 23.7, learning_rate: 0.003}

model:
  _target_: whisker.networks.recurrent.Recurrent
  frame_samples: 5  # samples that are stacked as the channels of one frame
  nodes:
    - {conv: [2, 2], width: 96}
    - {conv: [2, 2], width: 256}
    - {conv: [2, 2], width: 384}
    - {conv: [2, 2], width: 384}
    - {conv: [2, 2], width: 384}
    - {conv: [2, 2], width: 256}
    - {dense: 2048}
    - {dense: 1024}
  skips: []  # edges are [from, to], with nodes numbered from 1
  feedback: []  # likewise; an edge may lead from a node to itself
  cell: decay  # or lstm, gru, ugrnn, intersection; or a list with one for each node
  cell_nodes: null  # which nodes get that cell: null is the last; or all, conv, dense, or a list such as [2,4,6]
  cell_kernel: null  # [rows, columns] of a convolutional cell's gates; null is the node's own kernel
  learn_decay: true  # whether each node's decay is trained
  readout: [0.5, 1.0]  # fractions of the sweep: steps 11 and 21 of the paper's 22
  head: [1024, 512]
