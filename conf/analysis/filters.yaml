# Each neuron's field and time course, a table of centre, size and latency, the subunits that are alive, the
# nonlinearities, and the filters of history, coupling and covariates.
filters:
  _target_: whisker.analysis.neurons.filters.analyse
  _partial_: true
  kind: spikes
  neurons: 24  # the most that are drawn for each model, 24 to a figure; the tables have them all
  subunits: 24  # the same for subunits
  bar_width_deg: null  # the width of one of the model's bars or pixels, for runs that do not know it
