# @package _global_
# model=best against the leader of experiment=study, at equal CPU time. See docs/results.md.
trainer:
  cpu_minutes: 30
  check_val_every_n_epoch: 2

jobs:
  - ["model=best,temporal_spatial"]
