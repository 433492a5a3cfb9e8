# Your own experiment, from a table with a row for each trial. See docs/howto/whisking.md.
# Before the job, the first trial of up to 60 placements is drawn in figures/, with the whiskers that it touches in
# tables/placements.csv. task=draw draws them all, and simulates no dataset. A trial is never moved: one that starts
# through a whisker, hits the face or cannot be solved stops the job, which names its row.
defaults:
  - shared/whisking@_here_
  - _self_

_target_: sim.TrialProtocol.for_array
table: ??? # a CSV file, an Excel workbook, or an NWB file, which also gives the angles unless angles=FILE or angles=none
duration: 1.0 # s, for trials with no length of their own
rate: null # samples per second; null is 1000 for an NWB file, which resolves single touches, and otherwise 110

# For rows that do not give their own. Rows may also set their own whisking.
repeats: 1
approach: null # where objects come from: the right, left, front, behind, above or below

# For a table as your rig saved it. See docs/howto/experiment.md. A row's length is its stop_time or duration_s,
# whichever is shorter, and arrive_s and leave_s count from its start. A trial that was tracked in part keeps its longest
# unbroken stretch; one with no tracking, or no value in a column that `columns` names, is left out with a warning.
# Fits to spikes use all of each trial. A classifier gets as much as the shortest has, so length cannot give the class away.
columns: null # settings in columns of other titles, with any scale and offset: {y_mm:[pole_position,0.001,-5],class:type}
constants: null # settings that are the same in every trial: {mesh:pole,follicle:C2,x_mm:8}
intervals: trials # the table of an NWB file that lists the trials
shift_mm: [0, 0, 0] # moves every object, to correct the table; analysis=tracking suggests a value
travel_s: 0.1 # that an object takes to come in, and to go
min_duration_s: 0 # shorter trials are left out
held_out: null # with no column split, the shares of each class to hold out at random: {val:0.15,test:0.25}
