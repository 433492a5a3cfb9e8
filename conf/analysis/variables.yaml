# Which named variables each neuron needs, with its tuning curve and its response to touch.
# See docs/howto/variables.md.
# It fits its own models, to simulated trials (stimuli=DATASET, with recordings=SPIKES unless they came from an NWB
# file), or to the data of runs with dataset=session or dataset=trials.
variables:
  _target_: whisker.analysis.neurons.variables.analyse
  _partial_: true
  kind: [dataset, spikes]
  inputs: null  # the variables to compare, such as [moment,moment_rate,phase]; null is all, whatever a run was fitted to
  # These three are as under dataset. Null is what the runs had, or else all.
  whiskers: null  # [C2]
  units: null  # {quality:good}
  where: null  # the trials to keep: {outcome:correct}
  bin_ms: 2  # rounded to whole samples
  latency_ms: 30  # the longest by which spikes may follow a variable
  fit_whiskers: true  # if curvature was tracked, fit each simulated whisker's shape to it, and simulate it again
  fit_friction: true  # fit its friction too; false keeps the simulator.friction of the dataset
  span_mm: [0, 3]  # for that: the stretch of the whisker, from its base, over which your tracker measured curvature
  neurons: 12  # the most that are drawn; the tables have them all
