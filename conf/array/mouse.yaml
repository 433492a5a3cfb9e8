# The 30 whiskers of a mouse's side, A0 to E6. See docs/methods/mechanics.md.
# Measured: length, curvature, resting angles and base points (Bresee et al. 2023); C2's radii (Hires et al. 2013).
# SCALED from C2: the other radii. ASSUMED from the rat: material (mechanics.*), and elevation and roll in whisking.
_target_: sim.mouse_array
side: right # left or both
whiskers: null # trim to these, such as [C1,C2]; they keep their cells in the grid
geometry: averages # of each whisker over the mice; or regression, on row and column
diameter_scale: 1.0 # at 1, C2 is 67 µm thick; loads grow with its fourth power
