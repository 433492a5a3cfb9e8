# From a file of tracking to the loads on its whiskers in air, with figures. See docs/howto/tracking.md.
defaults:
  - /shared/tracking@_here_
  - _self_

_target_: whisker.tasks.tracking.run
path: null # a table, a MATLAB or NWB file, or a file of Janelia Whisk, DeepLabCut or SLEAP
start_s: null # simulate from this time on the file's clock; null is from the first frame
stop_s: null # and until this time; null is to the last frame
rate: 1000 # samples per second
coupling: knutsen # of elevation and roll to protraction, as measured in rats; or whiskit, or none
