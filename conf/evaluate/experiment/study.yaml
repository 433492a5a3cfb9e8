# @package _global_
# The report of `whisker-train experiment=study`. See docs/results/papers.md.
defaults:
  - paper
  - override /analysis: [overview, performance, conclusions, representations]

analysis:
  representations:
    models: [temporal_spatial, rnn_feedback]  # the two that the paper compares
