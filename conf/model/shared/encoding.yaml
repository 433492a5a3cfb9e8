# @package _global_
# What every model of recorded neurons starts from. See docs/methods/encoding.md.
# Penalties go under model.penalties.filters, .hidden or .readout, as in model.penalties.readout.max=30, with a + in
# front of one that the model does not list. A strength is in nats, so it suits short and long recordings alike. It may
# differ between the two forms, as in {plain: 10, local: 2}. The formulas are those of the Butts lab's NDN package.
# l1 favours sparse weights, and l2 small ones. d2t, d2x and d2xt favour smoothness in time, space or both. max favours
# one input, max_filt one channel at each position, max_space one position for each channel, and max_level one level.
# local keeps each channel compact, glocal keeps all in one place, and center keeps a kernel centred in its window.
# Each epoch logs rdm/match/LAYER, the correlation of a level's RDM with the recorded one over validation segments, and
# rdm/reliability/LAYER, that between the RDMs of its odd and even units.
defaults:
  - /model/shared/point_process@_global_
  - override /dataset: recording
  - override /loss: poisson

network:
  family: encoding

model:
  lags: 14  # frames that a bin depends on, its own included; at most 20,000
  output: softplus  # or exp, a plain exponential
  fit_output: true  # each neuron's softplus has its own gain and floor
  terms_act_on: rate  # history, coupling and covariates multiply the rate; drive adds them before the softplus
  strengths: [1]  # multiples of the penalties on a neuron's own weights; validation keeps each neuron's best

batch_size: 20  # segments of dataset.bins frames
trainer:
  max_epochs: 8
optimizer:
  lr: 3e-2
  weight_decay: 0  # the penalties do this, and leave the mean rates alone
