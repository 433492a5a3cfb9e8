# Each model's psychometric curve on held-out trials, beside the animal's. See docs/howto/behaviour.md.
behaviour:
  _target_: whisker.analysis.behaviour.analyse
  _partial_: true
  kind: classes
  along: null  # the column of the trials, or the variable, on the x axis: pole_position, y_mm
  chosen: null  # the class whose share of the choices is drawn, such as go; null is the last in alphabetical order
  choice: null  # the column with the animal's choices: the names of classes, or 1 for the chosen class and 0 for another
  correct: null  # or, with two classes, the column that is 1 where the animal was right and 0 where it was wrong
  split: auto  # test, or else dev, or else val
