# Make the dataset that training uses when it is given none, in the cache.
# It has 600 generated shapes in ten classes, under protocol=upright, and takes about 540 MB.
_target_: whisker.tasks.dataset.builtin
