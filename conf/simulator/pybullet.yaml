# The paper's physics library: far slower, and an independent check. See docs/physics.md.
_target_: sim.BulletEngine
refine: 1 # take steps this many times finer
friction: 0.25
