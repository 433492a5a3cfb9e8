# A session's simulated bending and touches against the tracked ones, and the taper and resting curvature that fit them.
# It needs no runs: whisker-evaluate analysis=tracking stimuli=DATASET. See docs/howto/experiment.md.
tracking:
  _target_: whisker.analysis.tracking.analyse
  _partial_: true
  kind: [dataset, classes, quantities]
  span_mm: [0, 3]  # the stretch of the whisker, from its base, over which your tracker measured curvature
  whiskers: null  # those to fit, such as [C2]; null is all that were both simulated and tracked
  seconds: 30  # of trials to fit to, at most, and as many to score on
