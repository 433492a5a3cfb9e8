# The fast engine. See docs/methods/mechanics.md.
_target_: sim.RodEngine
refine: 1 # take steps this many times finer
friction: 0.25
static_friction: null # what a contact at rest must overcome; null is the same as friction
