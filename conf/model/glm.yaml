# @package _global_
# The generalised linear model, solved to convergence. model.history=true and model.coupling=true add past spikes, and
# model.output=exp gives the classical, convex form. It is solved on the CPU, so more devices do not speed it up.
# See docs/howto/history.md.
defaults:
  - shared/encoding
  - _self_

network: {name: glm, label: GLM}

model:
  _target_: neuro.encoding.glm.GLM
  form: auto  # as for model=ln. A local filter is a sum of products, so its fit is not convex
  rank: 2
  block: auto
  strengths: [0.1, 1, 10]
  penalties:
    filters: {d2xt: {plain: 10, local: 0}, d2x: {plain: 0, local: 100}, l2: {plain: 50, local: 0}}
  tolerance: 1e-5  # in nats per spike: the fit ends when it expects to gain less
  most_passes: 300  # through the training data

# The model is solved before the first step, so its one epoch changes no weight and only scores it.
batch_size: 25
dataset:
  bins: 250  # long segments are quicker to store and to read
  least_epoch: 1
optimizer:
  lr: 0
trainer:
  max_epochs: 1
  precision: 32-true
