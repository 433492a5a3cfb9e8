# The objects of protocol=sweep come to an animal that whisks. See docs/methods/whisking.md.
# With tracked angles, each group gets a stretch of them at random. A whisker that moves never reads zero, so these
# datasets are about ten times as large as those of passive sweeps.
defaults:
  - sweep
  - shared/whisking@_here_
  - _self_

_target_: sim.WhiskProtocol.for_array
stop: true # an object stops beside the face; false lets it pass
