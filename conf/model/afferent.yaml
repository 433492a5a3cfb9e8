# @package _global_
# A primary afferent, fitted to each recorded cell. The stimulus is one whisker's bending, as one value in a frame or
# two at right angles. model.history=true adds past spikes. See docs/howto/afferents.md.
defaults:
  - /model/shared/point_process@_global_
  - override /dataset: recording
  - override /loss: poisson
  - _self_

network: {name: afferent, label: Afferent, family: encoding}

model:
  _target_: neuro.afferents.model.AfferentModel
  lags: 100  # frames that a bin looks back on. The relaxation time can be at most half of them
  most_latency_ms: 30  # the longest latency that is tried
  starts: 4  # the fit is not convex, so it is begun from this many guesses

# The model is solved before the first step, so its one epoch changes no weight and only scores it.
batch_size: 25
dataset:
  bins: 250  # long segments are quicker to store and to read
  least_epoch: 1
optimizer:
  lr: 0
  weight_decay: 0
trainer:
  max_epochs: 1
  precision: 32-true
