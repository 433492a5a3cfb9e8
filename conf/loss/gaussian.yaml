# @package _global_
# Fluorescence, ΔF/F or voltage, with a linear output. See docs/howto/images.md.
dataset:
  likelihood: gaussian

loss:
  _target_: whisker.training.real_valued.Gaussian
