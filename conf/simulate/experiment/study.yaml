# @package _global_
# The dataset of the study in docs/results/papers.md: the paper's sweeps, on a folder of meshes named by objects.root.
defaults:
  - override /objects: meshes

objects:
  exact_shares: true  # as when the study was run
groups: {train: 10, val: 1, dev: 8, test: 3}
