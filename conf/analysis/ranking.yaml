# The models against recordings=PATH. See docs/tutorials/ranking.md.
ranking:
  _target_: whisker.analysis.ranking.analyse
  _partial_: true
  kind: [classes, quantities]
  metric: correlation  # or euclidean, squared_euclidean, crossnobis; if you give RDMs, the one that you used
  match: auto  # whether stimulus labels name an object or a class
  label: null  # the column or variable with the stimulus labels, if it has no usual name; a list of columns gives labels such as pole/near
  onset: null  # the same for the stimuli's onsets; in NWB, start_time by default
  where: null  # the trials, or the rows of a table, to keep: {outcome:correct}
  rows: null  # trials or units: what a table's rows are, if its first column has no name to tell
  units: null  # the units to keep, by any of their columns: {quality:good,snr:">2"}
  keep_noise: false  # true keeps the clusters that are marked as noise
  intervals: null  # the NWB tables, or the file, with the trials
  time_unit: null  # s, ms, us or samples; a file of arrays that gives no unit is in s
  sample_rate: null  # in Hz; it says that the spike times are sample numbers
  ignore: null  # variables, columns, sheets and files to leave unread, as names or patterns: [licks,"*.pkl"]
  names:  # of variables or columns, where they are not the usual ones
    spike_times: null
    spike_units: null  # or a list, if several columns tell neurons apart: [channel,unit]
    trial: null
    invalid_times: null
    animal: null
    session: null
    responses: null  # or, in a table with a column for each neuron, a list of those or of patterns: ["u*"]
    rdm: null
  references: null  # your own baselines, each a file with an RDM or another model's responses: {size:size.csv}
  draws: 1000  # of the bootstrap
