_target_: whisker.training.recording_data.RecordingData
path: null  # a file, a folder of experiments, or a folder of shards; null is the built-in population
builtin: deep  # where the built-in population's inhibition comes from: deep, or shallow as a control
# last tests on the last 20%, and validates within the rest. sequences tests on new sequences of images that may have
# been trained on: see docs/methods/encoding.md#repeated-images.
split: blocks  # or last, or sequences
folds: null  # such as 5: cross-validate, with a fit for each fold. See docs/howto/folds.md
fold: null  # fit only this one of them, from 1
exclude: []  # files of the folder to leave out, as patterns: ['544l029*']
spikes: null  # the file or Phy folder with the spikes or other responses, if path holds only the stimulus or images
pool_unlike: false  # true pools experiments whose frame rates or bars differ, and centres narrower stimuli on grey
frames_per_bin: 1  # average the stimulus over this many frames
bins_per_frame: null  # count the spikes in this many parts of each frame; null is 1, or what an Experiment has

# What a file does not state. Nothing is guessed: a value that is needed and missing is asked for.
time_unit: null  # s, ms, us or samples
sample_rate: null  # in Hz; it says that the spike times are sample numbers
frame_rate: null  # in Hz, where there are no frame times
grey: null  # the stimulus value that is no stimulus, or mean; a stimulus that swings about 0 needs none
bar_width_deg: null  # the width of a bar or pixel; an eye trace in degrees needs it
spatial_axes: null  # 0, 1 or 2; any further axes of a frame are channels
eye: true  # false ignores an eye-position trace
eye_unit: null  # bars, pixels or degrees
names:  # of variables, columns or NWB series, where they are not the usual ones
  stimulus: null  # also found as stim; a field of a struct is data/stim
  counts: null  # whole numbers; also found as spike_counts or robs
  responses: null  # that need not be counts, such as calcium or trial means
  response_times: null  # if the responses have a clock of their own
  images: null  # an array of flashed images
  image_names: null  # the name or number of the image in each row of the responses
  spike_times: null  # also found as spikes
  spike_units: null  # or a list, if several columns tell neurons apart: [channel,unit]
  frame_times: null  # each frame's onset; also found as timestamps
  frame_numbers: null  # a counter from 0 or 1; numbers that it skips are lost frames, and end a trial
  frame_duration: null  # in place of frame_rate, in the unit of the other times
  first_frame_time: null  # on the clock of the spikes, if it is not 0
  filters: null  # 0 leaves a bin out
  bad_bins: null  # 1 leaves a bin out
  trial: null  # for each frame; it changes at each trial's edge, and is negative between trials
  start_time: null  # of each trial; frames outside the trials are left out
  stop_time: null  # of each trial; also found as end_time
  invalid_times: null  # a start and a stop in each row; frames that overlap these are left out
  neurons: null  # their names, in the order that filters and other lists of them follow
  multi_unit: null  # a flag for each neuron; single units and multi-units are scored apart
  eye: null  # the gaze in each frame, in the order of the stimulus's axes
  stimulus_id: null  # the image or clip in each frame; all frames with one id are in one split
  split: null  # your own split of the frames, as train, val, test, repeats or none
  covariates: null  # a list of other things that were measured in each frame

# Responses that are not spikes, and flashed images. See docs/howto/images.md.
likelihood: null  # gaussian for calcium or voltage; quasi_poisson for rates, trial means or deconvolved events
response_rate: null  # in Hz, if the responses have a clock of their own and no times
response_axes: null  # such as [neuron,image,repeat], if their shape allows several orders
image_order: null  # natural, alphabetical, or a text file of names, if the files' names leave a doubt
image_size: null  # pixels along the longer side, [height,width], or full; null is at most 32
image_fit: null  # stretch, crop, pad or centre, for images of different sizes
colour: false  # true keeps red, green and blue

# What to read of it.
units: null  # the units to keep, by any of their columns: {quality:good,snr:">2"}
keep_noise: false  # true keeps the clusters that are marked as noise
intervals: null  # the NWB table, or the MATLAB struct array, that holds the trials
where: null  # the trials to keep: {outcome:correct}
ignore: null  # variables, columns, sheets and files to leave unread, as names or patterns: [licks,"*.pkl"]

lags: ${oc.select:model.lags,1}
history: ${oc.select:model.history,false}
coupling: ${oc.select:model.coupling,false}
bins: 50  # frames in a segment, which is what batch_size counts; at most 2000
least_epoch: auto  # segments; a shorter recording is repeated within an epoch. auto is 2000, or 800 above 80 pixels
# A resumed run whose shards are gone makes them again, and is refused unless they come out the same, byte for byte.
shards: null  # where to keep the shards; null is the cache
memory_mb: 1024  # a split up to this size is held in memory, and a larger one streams
stream: false  # true allows path to be a URL of shards
storage_options: {}
