# Sweep objects past the whiskers into a dataset: whisker-simulate objects=meshes objects.root=DIR
defaults:
  - _self_
  - task: dataset
  - mechanics: measured
  - array: rat
  - simulator: rod
  - protocol: sweep
  - objects: shapes # after protocol, since objects=textures chooses its own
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

# How each group's or trial's animal differs from the average one. experiment=robust sets the first two.
variation:
  friction: null # [lowest, highest] of a uniform draw, in place of simulator.friction
  stiffness: 0 # the s.d. of the logarithm of each whisker's; 0.3 is about 30%
  shape: 0 # each whisker's length and curvature; 1 is the spread among real mice
  angles: 0 # each whisker's resting angles; 1 is the spread among real mice

# Split the job among machines: each runs one part, counted from 0, into the same out=.
# The file system must support locks. To finish what failed parts left, repeat the command with or without parts.
parts: 1
part: null
