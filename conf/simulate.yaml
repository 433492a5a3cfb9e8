# Sweep objects past the whiskers into a dataset: whisker-simulate objects=meshes objects.root=DIR
defaults:
  - _self_
  - task: dataset
  - objects: shapes
  - array: rat
  - mechanics: measured
  - simulator: rod
  - protocol: sweep
  - experiment: null

out: null # a new dated folder
seed: 0
workers: null # all cores

# Groups of 12 sweeps (four turns at three heights) for each object.
groups:
  train: 4
  val: 1 # new sweeps of the training objects
  dev: 2
  test: 2

# Split the job among machines: each runs one part, counted from 0, into the same out=.
parts: 1
part: null
