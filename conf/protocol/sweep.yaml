# The passive sweeps of Zhuang et al. (2017). Points are in the head frame. See docs/concepts/sweeps.md.
_target_: sim.sweeps.SweepProtocol.for_array
duration: 1.0 # s
rate: 110 # samples per second
frame: head # or follicle: each whisker's own axes, with x along it
speed_mm_s: [77, 154]
orientation_deg: [0, 0, 0] # a rotation vector
max_rotation_deg: 180 # from that orientation; 180 allows every rotation
turns: 4

# Sizes, and the path on the right side. null is the rat's, as shown, moved and scaled to suit the array.
scale_mm: null # [25, 135], the object's longest side; equal ends hold it fixed
start_mm: null # [26.996, 13, -10.120], the centre of the box in which the leading vertex starts
start_box_mm: null # [20, 8, 20]
aim_mm: null # [22.996, -13.170, -10.120]
heights_mm: null # [0, -20, 20]
clearance_mm: null # 5, from the whisker pad
