# @package _global_
# model=best against the leader of experiment=study, at equal CPU time. See docs/results/papers.md.
defaults:
  - override /trainer: cpu

trainer:
  cpu_minutes: 30
  check_val_every_n_epoch: 2

jobs:
  - ["model=best,temporal_spatial"]
  - ["model=best", "trainer.cpu_minutes=1"]  # how soon it passes the leader
