# How to read and clean tracking. What a file needs and does not say is asked for. See docs/howto/tracking.md.
frame_rate: null # in Hz, for a file with no times, or with a wrong rate
angle_zero: null # what 0° means in the file: rest, mean, caudal, lateral or rostral
angle_unit: null # deg or rad, where the file names no unit
whisker_names: null # which whiskers the file's numbers stand for, such as {0:C1,1:C2}
ignore: null # columns, sheets, variables or whiskers to leave out, by name or pattern; other unused columns are refused

pixel_mm: null # the width of a pixel, for curvature
curvature_unit: null # per_mm, per_m or per_pixel, where the file names no unit
curvature_sign: null # which way a whisker with positive curvature curls: forward or backward

# MATLAB and NWB files
angle_variable: null # the name of the angles, if it is not a usual one
curvature_variable: null # the same for curvature
touch_variable: null # the same for touches
time_variable: null # the same for the frames' times, in a MATLAB file
bout: null # of a MATLAB file's bouts: one, counted from 1, or all

# DeepLabCut, SLEAP and Janelia Whisk
heading: null # where the nose points in the picture: up, down, left, right, degrees, or two points such as [neck,nose]
points: null # each whisker's points from its base outwards, such as {C2:[base,middle,tip]}
min_likelihood: 0.6 # a point that is less likely is lost

smooth_hz: auto # auto keeps whatever stands out from the noise; a number is a plain low-pass filter; 0 is none
glitch_s: 0.004 # replace jumps that come back within this time; 0 keeps them
max_gap_s: null # bridge lost frames that last up to this long; null is 0.01, but 0 for a table that drives a simulation
