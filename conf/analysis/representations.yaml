# Every layer's RDMs, the MDS plot, and the test of between-model against within-model distance, with the
# same networks untrained as its control.
representations:
  _target_: whisker.analysis.representations.analyse
  _partial_: true
  kind: [classes, quantities]
  drawn: 4  # how many models, best first, have their RDMs drawn
  models: null  # a list of the models to compare; null is all. Each further pair takes more seeds to be significant
