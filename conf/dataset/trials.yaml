# @package _global_
# Spikes that were recorded in simulated trials, for a whisker network or a V1 model. See docs/howto/experiment.md.
defaults:
  - /model/shared/point_process@_global_
  - _self_

dataset:
  _target_: whisker.training.trial_data.TrialData
  path: null  # a folder made by whisker-simulate protocol=trials
  spikes: null  # a file or Phy folder, or a folder with one for each session; null is the NWB file of the trials
  inputs: null  # for an encoding model: named variables such as [moment,phase], or all; null is the loads
  whiskers: null  # those whose named variables are used, such as [C2]; null is all
  per: auto  # step or trial; auto is step for recurrent networks and V1 models
  bin_samples: ${oc.select:model.frame_samples,5}  # samples in a step
  bins_per_frame: 1  # count the spikes in this many parts of each step, or of each trial
  window: null  # [start, stop] in s from a trial's onset, where spikes are counted; null is the whole trial
  latency: 0.0  # s by which the spikes are counted later
  split: blocks  # or last; a column `split` in the table of trials overrules both
  folds: null  # such as 5: cross-validate, with a fit for each fold. See docs/howto/folds.md
  fold: null  # fit only this one of them, from 1

  match: trial  # by the trials' ids; or stimulus, if a simulated trial stands for any showing of its label
  label: null  # the column or variable with the stimulus labels, if it has no usual name
  onset: null  # the same for each trial's time 0; in NWB, start_time by default
  where: null  # the recorded trials to keep: {outcome:correct}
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
    covariates: null  # a list of columns of the trials, or of NWB series

  bins: 50  # the most in a segment, which is what batch_size counts
  warm_up: 20  # steps that a recurrent network is given before each segment of a longer trial
  least_epoch: 2000  # segments; a shorter recording is gone through several times in an epoch
  shards: null  # where to keep the segments; null is the cache
  memory_mb: 1024  # a split up to this size is held in memory, and a larger one streams
  stream: false  # true allows path to be a URL
  storage_options: {}
  lags: ${oc.select:model.lags,null}
  history: ${model.history}
  coupling: ${model.coupling}
  angles: ${oc.select:model.sensor.angles,false}  # whether segments hold the whiskers' angles; the sensor decides
  family: ${oc.select:network.family,other}
  readout: ${readout}

readout:  # of a whisker network
  run: null  # a run of the same model, trained to classify, whose trunk to start from
  frozen: false  # true trains the readout alone
  layers: null  # those of the trunk to read, such as [node2,node7]; null is all
  fit_output: true  # each neuron's softplus has its own gain and floor
  strengths: [1, 10, 100, 1000]  # of the ridge penalty; validation keeps each neuron's best

batch_size: 32
