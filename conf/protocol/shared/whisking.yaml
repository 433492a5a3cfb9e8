# How the animal whisks. The defaults are measured in rats, and ASSUMED for any other array. See docs/whisking.md.

# Protraction from rest is setpoint - amplitude * cos(2π * frequency * t + phase).
# Each is a number, or [lowest, highest] for a draw in every group or trial.
frequency_hz: 8 # this rhythm is a rat's, and assumed for a mouse
amplitude_deg: 22.5
setpoint_deg: 12.5
phase_deg: 0 # 0 starts fully retracted

angles: null # a table of tracked angles, head poses or both, in place of the sinusoid; see docs/tables.md
angle_zero: null # what 0° means there: rest, mean, caudal, lateral or rostral; null is rest
angle_unit: null # deg or rad, for columns whose titles name no unit
whisker_names: null # which whiskers the table's numbers stand for, such as {0:C1,1:C2}
ignore: null # columns or sheets of any table to leave out, by name or pattern; other unused columns are refused
frame_rate: null # in Hz, for a table with no times
max_gap_s: 0 # bridge lost frames that last up to this long

coupling: knutsen # of elevation and roll to protraction, as measured in rats; or whiskit, or none
head_velocity_mm_s: [0, 0, 0]
head_turn_deg_s: 0 # to the left
