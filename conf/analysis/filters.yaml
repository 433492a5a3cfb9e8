# Each neuron's field and time course, a table of centre, size and latency, the subunits that are alive, the
# nonlinearities, and the filters of history, coupling and covariates.
# Each model is described by its best sound run on each recording. See docs/methods/encoding.md.
# In fields_MODEL.csv, polarity is the sign of the first lobe in time that reaches 40% of the largest, and latency is
# the time to that lobe's peak. Centre and size are those of a Gaussian that is fitted to the squared field. Size is two
# standard deviations, and the full width at half height is 1.18 times that. angle_deg is that of the Gaussian's long
# axis, and is no preferred orientation. why_blank says why a value is missing.
# Penalties smooth a field, most of all under natural images, and a Gaussian describes its centre and not its surround.
filters:
  _target_: whisker.analysis.neurons.filters.analyse
  _partial_: true
  kind: spikes
  neurons: 24  # the most that are drawn for each model, 24 to a figure; the tables have them all
  subunits: 24  # the same for subunits
  bar_width_deg: null  # the width of one of the model's bars or pixels, for runs that do not know it
