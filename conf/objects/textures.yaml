# @package _global_
# Walls with a class for each texture. Held-out walls bear new patches. See docs/howto/textures.md.
# A new patch has new grains of a sandpaper, or other rows of a scan. Those of a grating differ only in phase.
defaults:
  - override /protocol: texture

objects:
  _target_: sim.objects.texture_patches
  textures: [P80, P150, P400, P1200]  # also "grating period=1 depth=0.5", "scan.csv pixel=0.005 unit=um" or smooth
  per_class: 10  # patches of each
  patch_seed: 0  # another value gives all-new patches of sandpaper
  hold_out: true  # false trains on every patch
  test_share: 0.2  # of each class
  dev_share: 0.1  # of each class's other patches
  split_seed: 0  # with the objects' names, it decides which are held out; the command's seed does not
  exact_shares: true  # false lets you add patches without moving others
