# How often the whiskers slip on each class of object, how far and how fast. See docs/howto/textures.md.
slips:
  _target_: whisker.analysis.slips.analyse
  _partial_: true
  kind: [classes, quantities]
  examples: 4  # of each class, which are simulated again
  min_size_mm: 0.01  # shorter jumps are not counted
  smooth: true  # false passes over a dataset that has no textures, as analysis=all does
