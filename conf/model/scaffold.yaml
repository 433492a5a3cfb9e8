# @package _global_
# The scaffold network of Butts, Bartsch, Whiteway and Cumming: each neuron reads every level of a shared stack.
# Time enters at the first level only. The five levels span 13 bars, so raise model.widths for finer ones.
# model.units=16 is one stack, and much faster. The mean of several members can leave mean rates a little low.
# To tune the shared levels' penalties, use a multirun or search=optuna, with test=false.
defaults:
  - shared/encoding
  - _self_

network: {name: scaffold, label: Scaffold}

model:
  _target_: neuro.encoding.models.Scaffold
  form: auto  # plain: a weight for every pixel. local: a window on each field. auto: local above 80 pixels or bars
  units: auto  # in each level; auto is 64, or 16 in the local form
  members: auto  # stacks that are trained apart and then averaged; auto is one for each 16 units
  widths: auto  # of each level's kernels, in bars or pixels; auto is [5, 3, 3, 3, 3], or [5, 3, 3] in the local form
  inhibitory: 0.25  # the share of each level's units that inhibits
  start_awake: true  # the higher levels' thresholds start where every unit responds
  rank: 3  # local: the products of a map and the units' weights in a readout
  block: auto  # local: the stimulus is averaged in squares of this many pixels
  stride: auto  # local: units sit at every so many squares
  strengths: [0.2, 2]
  penalties:
    filters: {d2xt: 0.5, l1: {plain: 10, local: 2}}
    hidden: {l1: 0}
    readout: {l1: {plain: 10, local: 2}, l2: {plain: 0, local: 50}, max: 0, glocal: 0}
