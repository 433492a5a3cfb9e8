# @package _global_
# Not one of the paper's: a transformer over the surface that the signals imply. See docs/methods/networks.md.
# It has one size, and needs protocol=sweep, upright or whisk, at the heights that it was trained on. It is calibrated
# for other friction and stiffness, but not for whiskers of other shapes or resting angles, and does not undo a turn of
# the head. It does not train a sensor's weights. Its batch norm makes training depend on how devices share a batch.
# If the protocol names a table of tracked angles, that file must still be there when training starts.
network:
  name: best
  label: Surface
  family: surface
  label_smoothing: 0.1  # the default of loss.label_smoothing, if the loss is cross-entropy

model:
  _target_: whisker.networks.surface.best.ContactNetwork
  calibration_examples: 200  # simulated touches of boxes, from which it learns to find contacts before training
  calibration_steps: 2000
  loads: 256  # picked from each example, and turned into contacts
  width: 128
  depth: 2  # blocks of attention
  keypoints: 24  # tokens for each example
  points: 128  # contacts in each keypoint's spin image
  views: 4  # sets of keypoints whose logits are averaged, outside training
  stretch: 0.1  # of the random linear distortions in training; at most 0.16, beyond which one could flatten a cloud
  feature_dropout: 0.1
  dropout: 0.1

optimizer:  # chosen for AdamW
  lr: 3e-3
  weight_decay: 0.1
