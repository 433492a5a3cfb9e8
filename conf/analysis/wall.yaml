# The wall experiment of Sofroniew et al. (2015): simulate it with the runs' own whiskers, and rank them against the
# mice in recordings=DIR. See docs/tutorials/ranking.md.
ranking:
  _target_: whisker.analysis.wall.analyse
  _partial_: true
  kind: [classes, quantities]
  zero_mm: 0.0  # where the wall stands at distance 0, outward from the most lateral follicle
  repeats: 16  # trials at each distance, with the same whisking at every distance
  frequency_hz: null  # the range that they cover, [12, 19] for the mouse; ASSUMED, as the whiskers were not tracked
  amplitude_deg: null  # the array's own, as in protocol=trials
  setpoint_deg: null
  draws: 1000  # of the bootstrap
