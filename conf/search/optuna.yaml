# @package _global_
# Maximise the score that chooses checkpoints. A range on the command line adds to these or replaces one,
# as 'optimizer.weight_decay=interval(0,0.2)' or 'batch_size=choice(32,64)' do. The best settings are written to
# optimization_results.yaml, and resume=SEARCH/N test=true then scores trial N.
defaults:
  - override /hydra/sweeper: optuna

test: false  # settings must not be chosen with the test scores in view

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0  # a trial that diverges does not end the search
    sampler:
      seed: 0
    params:
      optimizer.lr: tag(log, interval(2e-4, 1e-2))
