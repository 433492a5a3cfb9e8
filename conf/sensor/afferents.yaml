# @package model.sensor
# The rates of slowly and rapidly adapting primary afferents, in place of the loads.
# The cells are saved with the network, and are not trained. Moving whiskers must be stored in the follicle's frame, as
# they are by default. model=best needs forces and moments, and refuses this sensor. See docs/howto/afferents.md.
_target_: whisker.networks.afferents.AfferentSensor
cells: 24  # on each whisker
slow_share: null  # the share that adapts slowly; null is the animal's own: 0.75 for the rat and 0.53 for the mouse
angles: false  # true adds each whisker's three angles as channels; the dataset must whisk
