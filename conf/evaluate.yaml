# Analyse runs and write report.html: whisker-evaluate runs=[DIR,...]
defaults:
  - _self_
  - analysis: all  # or one analysis, or a list of them: analysis=[performance,ranking]
  - logger: wandb
  - experiment: null  # paper reads recurrent layers at their last step, as Zhuang et al. did

runs: null  # run or multirun folders; null is the latest run. {name:[DIR,...],...} groups them into models by hand
stimuli: null  # a dataset to run the models on instead of their own, or for analysis=tracking
recordings: null  # a CSV, NPZ, MATLAB or NWB file, a folder of them, or a list
window: null  # [start, stop] in s from the stimulus's onset, for models and spikes alike; null is the whole sweep
latency: 0.0  # s by which the spikes lag the stimulus

max_objects: 1000  # in an object RDM; null is all, and 0 runs no network for them
step: null  # when recurrent layers are read, from 0, or -1 for the last; null is their mean over the sweep or window
method: pearson  # how RDMs are compared: pearson, spearman, kendall or cosine
level: 0.05  # of every test; intervals cover 1 - level

out: null  # a new dated folder under outputs/
device: auto  # where networks are run: auto is a GPU if there is one; or cpu, gpu
seed: 0  # of the bootstraps, permutations and simulated recordings
stream: false  # true allows a dataset to be read from a URL
trust: []  # your own modules that the runs' networks come from
