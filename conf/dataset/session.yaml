# Spikes, and named variables straight from the tracked whiskers of the same session. See docs/tutorials/session.md.
defaults:
  - /shared/tracking@_here_
  - _self_

_target_: whisker.training.session_data.SessionData
path: null  # a file of tracking
spikes: null  # a file or Phy folder, on the clock of the tracking; null is the same file
inputs: all  # or a list of: moment, moment_rate, angle, velocity, acceleration, phase, amplitude, midpoint, touch_onset, touch
whiskers: null  # those to use, such as [C2]; null is all that were tracked
stiffness: null  # EI in mN·mm², or a list with one for each tracked whisker; without it the moment is in units of EI/mm
bin_ms: 2  # rounded to whole frames of the video
split: blocks  # or last
folds: null  # such as 5: cross-validate, with a fit for each fold. See docs/howto/folds.md
fold: null  # fit only this one of them, from 1

intervals: null  # the NWB tables, the file or the MATLAB struct array with the trials
onset: null  # the column with each trial's start, if it has no usual name
where: null  # the trials to keep: {outcome:correct}
units: null  # the units to keep, by any of their columns: {quality:good,snr:">2"}
keep_noise: false  # true keeps the clusters that are marked as noise
time_unit: null  # of the spikes: s, ms, us or samples; a file of arrays that gives no unit is in s
sample_rate: null  # in Hz; it says that the spike times are sample numbers
names:  # of variables or columns, where they are not the usual ones
  spike_times: null
  spike_units: null  # or a list, if several columns tell neurons apart: [channel,unit]
  stop_time: null
  invalid_times: null

lags: ${oc.select:model.lags,null}
history: ${oc.select:model.history,false}
coupling: ${oc.select:model.coupling,false}
bins: 50  # in a segment, which is what batch_size counts
least_epoch: 2000  # segments; a shorter recording is gone through several times in an epoch
shards: null  # where to keep the segments; null is the cache
memory_mb: 1024  # a split up to this size is held in memory, and a larger one streams
