# A wall passes along the face, at a new distance and speed in each group. See docs/howto/textures.md.
defaults:
  - shared/whisking@_here_
  - _self_

_target_: sim.TextureProtocol.for_array
duration: 0.25 # s
rate: 1000 # samples per second; slips need 1000 or more
distance_mm: null # [lowest, highest] from the most lateral follicle; null suits the whiskers' reach
speed_mm_s: [60, 120] # [0, 0] for a wall that stands
max_rotation_deg: 0 # from parallel to the midline
scale_mm: [300, 300] # the wall's length; its texture stays the same size
amplitude_deg: 0 # the whiskers are still; null is the animal's own
setpoint_deg: 0 # null is the animal's own
