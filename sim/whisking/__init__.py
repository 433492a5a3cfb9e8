"""Active whisking: its kinematics, and the tracked angles that can drive it."""
