# @package _global_
# Spike counts. A whisker network then gets a readout, and a V1 model brings its own dataset.
# See docs/howto/experiment.md.
# As a model's default, it gives way to the likelihood of responses that are not spikes. See docs/howto/images.md.
defaults:
  - override /dataset: trials

loss:
  _target_: whisker.training.poisson.Poisson
