# @package _global_
# The nonlinear input model of McFarland, Cui and Butts (2013): each neuron sums its own rectified subunits.
# Its memory grows with the neurons, so for thousands of them use model=scaffold.
defaults:
  - shared/encoding
  - _self_

network: {name: nim, label: NIM}

model:
  _target_: neuro.encoding.models.NIM
  subunits: 8  # for each neuron
  inhibitory: 0.25  # the share of them that inhibits
  form: auto  # plain: a weight for every pixel. local: a window on each field. auto: local above 80 pixels or bars
  rank: 2  # local: the products of a time course and a map in a filter
  block: auto  # local: the stimulus is averaged in squares of this many pixels
  strengths: [0.3, 1.5, 6]
  penalties:
    filters: {d2xt: {plain: 3, local: 1}, d2x: {plain: 0, local: 5}, l1: {plain: 15, local: 1}, l2: 0}

optimizer:
  lr: 1e-2
trainer:
  max_epochs: 6
