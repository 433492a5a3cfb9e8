# @package _global_
# Rates, trial means or deconvolved events, which are never negative. See docs/howto/images.md.
dataset:
  likelihood: quasi_poisson

loss:
  _target_: whisker.training.real_valued.QuasiPoisson
