# How the animal whisks. See docs/methods/whisking.md.
defaults:
  - /shared/tracking@_here_
  - _self_

frame: follicle # each whisker's own axes, with x along it; or head, in which loads also give away the whisker's angle

# Protraction from rest is setpoint - amplitude * cos(2π * frequency * t + phase).
# Each is a number, or [lowest, highest] for a draw in every group or trial. null is the animal's own.
frequency_hz: null # 15.4 for the mouse, and 8 for the rat or a table of whiskers
amplitude_deg: null # 7.85 for the mouse, and otherwise 22.5
setpoint_deg: null # 12.5, which is the rat's and ASSUMED for the others
phase_deg: 0 # 0 starts fully retracted

angles: null # a file of tracked angles or head poses, in place of the sinusoid; see docs/howto/tracking.md

coupling: knutsen # of elevation and roll to protraction, as measured in rats; or whiskit, or none
head_velocity_mm_s: [0, 0, 0]
head_turn_deg_s: 0 # to the left

# Settings go under a reflex's name, as in {impingement:{delay_s:0.02}}, and {_target_:MODULE.CLASS} names your own.
# The built-in ones need whiskers that whisk, and cannot be used with tracked angles. Use rate=1000 if timing matters.
reflex: null # how touch changes whisking: impingement, asymmetry or [impingement,asymmetry]
