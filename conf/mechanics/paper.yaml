# The uniform links of Zhuang et al. (2017), fitted to the rat by task=calibrate.
# They are far softer than real whiskers, so use mechanics=measured for anything that should hold of a rat.
_target_: sim.paper_mechanics
