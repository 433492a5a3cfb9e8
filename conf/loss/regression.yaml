# Predict numbers, which dataset.target names. See docs/howto/regression.md.
# Case and a name's unit do not matter, so distance is distance_mm. Positions are along the head's axes. The names are:
# - scale (or size) and speed: the object's longest side in mm, and its speed in mm/s.
# - x_mm, y_mm and z_mm (together, position), distance_mm and azimuth_deg (0 is to the right, 90 ahead). In a sweep they
#   are of the object's centre where it is nearest the middle of the follicles, and the meshes must still be where they
#   were. In a table of trials they are of the mesh's origin, counted from the row's follicle.
# - yaw_deg, pitch_deg and roll_deg (together, rotation): the turn from the pose of the mesh.
# - curvature_per_mm: in a sweep, the mean over the convex hull; in a trial, that of a built-in shape's face from above.
# - In sweeps: turn_deg, the example's turn about the vertical, and start_x_mm, start_y_mm and start_z_mm (start).
# - In trials: along_whisker_mm, the arc length at which the unbent whisker meets a pole at its first touch; velocity;
#   and any numeric column of the table, which takes the place of a built-in variable of the same name.
# - frequency_hz, amplitude_deg, setpoint_deg and phase_deg of sinusoidal whisking; and friction, if it was drawn.
# A column whose title ends in deg or rad is an angle. dataset.period overrules that, as 180 does for the yaw of a wall.
# An example with no value, such as a trial in air or a pole that is never touched, counts in neither loss nor scores.
_target_: whisker.training.regression.Regression
