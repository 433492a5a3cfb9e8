# The runs, their learning curves and their scores; and a sweep with its signals, if they were trained on sweeps.
overview:
  _target_: whisker.analysis.overview.analyse
  _partial_: true
  kind: any
