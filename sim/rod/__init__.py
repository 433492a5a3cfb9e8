"""The rod engine: each whisker is a chain of its own, stepped implicitly with contact inside the solve.

Read it from the top down. docs/methods/mechanics.md has the equations.

- `engine` is the Python side. `timeline` takes a whisker through a motion, whose poses come from `poses`, and
  `sampling` records its loads. A whisker is at rest (`sleep`), carried by its bending modes (`modes`, `vibration`,
  `handover`), or stepped link by link.
- `error_control` chooses the length of a step, and `stepping` takes it by Newton's method. `bdf2` is the integration
  formula, `dynamics` the linear solve, and `contact_law` the contact forces.
- `collision` keeps each link's contacts. It searches the mesh's `tree` for near places (`proximity`) and for crossings
  (`crossing`), with the help of `bounds` and `scene`. On a texture, `relief_contacts` takes its place.
- `state` has the records that all these share. `vectors`, `lanes` and `forms` are their arithmetic, and `compiler` and
  `linking` say how Numba compiles them.

A *key* is a pose at a given time, as in `sim.Motion`. A *lane* is one of the numbers in a vector register. A link's
*clearance* is a lower bound on its distance from the mesh, and a contact's *slack* is the gap that it may have.
"""
