# @package model.sensor
# Loads with Gaussian noise, and whiskers that give nothing. See docs/methods/networks.md.
# The dataset stays exact, so it serves every level of noise. With a floor no whisker is silent, so training on a CPU is
# slower. A whisker that whisks is always loaded by its inertia, so there the floor is small beside a touch.
_target_: whisker.networks.noise.NoisySensor
noise: 0.05  # standard deviation, as a share of each value
floor: 0.01  # standard deviation of the noise that is always there, as a share of the median load
lost: 0.0  # the chance that a whisker gives only zeros, in each example
seed: 0  # of the noise in scoring; training draws its own from the run's seed
angles: false  # true adds each whisker's three angles as channels; the dataset must whisk
