# @package _global_
# The whiskers and mechanics that a dataset was made with, or that a run was trained on, in any release.
# Use it to make new signals for an old network. The mouse of release 0.1 comes back as it was: its C2 is 97 µm thick,
# it whisks like a rat, and its row E is named E0 to E5, for today's E1 to E6.
defaults:
  - override /mechanics: stored

array:
  _target_: whisker.generation.stored_animal.stored_array
  path: ??? # the dataset's or the run's folder, or a mechanics.json
  whiskers: null # trim to these, such as [C1,C2]; they keep their cells in the grid
