# @package _global_
# Train the trunk without labels, and score it by a linear probe. See docs/methods/networks.md.
# The dataset needs two or more classes, for the probe. Its accuracy chooses the epoch. To keep labels out of that too,
# set trainer.check_val_every_n_epoch to at least trainer.max_epochs. SPLIT/untrained_top1 scores the untrained trunk.
# The optimiser is the run's own, where Chung et al. (2025) used LARS on batches of 256.
loss:
  _target_: whisker.training.simclr.SimCLR
  temperature: 0.1
  probe_examples: 8192  # of the training split, to which the probe is fitted before each validation
  # How the two views of an example differ:
  other_sweep: true  # they are two of its sweeps, if it has several; false makes both from one
  stiffness: 1.5  # each whisker is up to this many times as stiff and heavy, or as soft and light
  trim: 0.2  # the chance that a whisker is cut off
  delay: null  # the object comes up to this share of the sweep later; null is 0.2, or 0 for whiskers that move
  speed: null  # it moves up to this many times as fast, or as slowly; null is 1.25, or 1 for whiskers that move
  mirror: false  # half of the views are mirror images; this needs array.side=both

model:
  projection: [2048, 1024]  # the hidden and output widths, before size=small divides them; it replaces model.head
