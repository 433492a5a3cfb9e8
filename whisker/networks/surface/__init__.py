"""``model=best``: rebuild the touched surface from the signals, describe it whatever its pose, and attend over it."""
