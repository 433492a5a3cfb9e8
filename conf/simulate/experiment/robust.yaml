# @package _global_
# Every group or trial has an animal of its own. This goes with any objects, array and protocol.
variation:
  friction: [0.1, 0.5]
  stiffness: 0.3
