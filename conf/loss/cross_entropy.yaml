_target_: whisker.training.losses.CrossEntropy
label_smoothing: ${oc.select:network.label_smoothing,0.0}
