# Each model's score with noisy sensors and on other bodies. One thing changes at a time. See docs/howto/compare.md.
robustness:
  _target_: whisker.analysis.robustness.Robustness
  kind: [classes, quantities]
  split: auto  # dev, or val if there is none; test is used only if you name it
  examples: 500  # the most that are shown with each sensor
  simulated: auto  # the most that are simulated on each body; auto is 200, or fewer if they whisk or are long; 0 is none

  # The levels to try, beside those of training. [] leaves one out. These three are as in sensor=noisy: noise relative
  # to each value, noise that is always there as a share of the median load, and the chance that a whisker is silent.
  noise: [0, 0.001, 0.01, 0.05, 0.1, 0.3]
  floor: [0, 0.001, 0.01, 0.1, 1]
  lost: [0, 0.1, 0.25, 0.5]
  # These four are as in whisker-simulate's variation: the coefficient of friction, and three spreads among whiskers.
  friction: [0.1, 0.5, 0.8]
  stiffness: [0, 0.3, 0.6]
  shape: [0, 0.5, 1]
  angles: [0, 0.5, 1]
