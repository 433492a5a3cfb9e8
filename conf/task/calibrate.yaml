# Fit each whisker's springs and damping, and write a file for mechanics=file.
# Whiskers that you did not measure take the median change in modulus, and the median damping ratio.
_target_: whisker.tasks.calibrate.run

# A table of name, frequency_hz and optionally damping_ratio. With one, mechanics=measured is fitted to it.
measurements: null
ignore: null # its columns or sheets to leave out, by name or pattern; any other unused column is refused

# With none, the paper's whiskers are fitted by its recovery loss. That loss is lowest for a rigid whisker, so the
# bounds decide the result. These are the authors', in their units. Only the linear damping is well determined. The
# push along the axis buckles a whisker, which amplifies rounding, so another processor will find another fit.
trials: 200 # for each whisker; the authors ran 500
bounds:
  tip_stiffness: [100, 9000]
  stiffness_slope: [0, 9000]
  base_stiffness: [100, 20000]
  linear_damping: [0, 0.9]
  angular_damping: [0, 0.9]
