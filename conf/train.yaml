# Train a network: whisker-train model=rnn_feedback dataset.path=DIR
defaults:
  - _self_
  - dataset: sweeps
  - loss: cross_entropy
  - optimizer: adamw
  - schedule: cosine
  - trainer: auto
  - logger: wandb
  - size: small
  - model: rnn_feedback  # after dataset and loss, which it may choose
  - sensor: null  # of a whisker network; null is sensor=ideal
  - experiment: null
  - search: null

out: null  # a new dated folder under outputs/
seed: 0  # of the initial weights, the order of examples and dropout; never of what is held out
batch_size: 64  # examples in one optimiser step, over all devices
test: true  # false withholds the test scores
resume: null  # a run folder to carry on
trust: []  # your own modules that the resumed run's config may name
checkpoint_minutes: 5  # how often last.ckpt is also written within an epoch

rdm:
  examples: 32  # of each class, for each epoch's RDMs; the final ones use all
  units: 16384  # of each layer, likewise; the final ones take 8 bytes for each class and unit
