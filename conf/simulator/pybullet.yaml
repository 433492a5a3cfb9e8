# The paper's physics library: far slower, and an independent check. See docs/methods/mechanics.md.
# It takes seconds a sweep, so use it on a few objects. It has no textures, static friction or slips.
_target_: sim.BulletEngine
refine: 1 # take steps this many times finer
friction: 0.25
