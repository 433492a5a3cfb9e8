# Each job is one W&B run, with its config, curves, RDM metrics and confusion matrix. Error reporting is off.
# Resuming an offline run writes its log again without gaps, so upload it once it has finished.
mode: offline  # needs no account and no network; `wandb sync` uploads the run later
project: vibrissa
entity: null
group: null  # in a multirun, the name of its folder
name: null  # the model, size and seed
tags: []
