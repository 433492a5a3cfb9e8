_target_: lab_loss.Focal
gamma: 2.0
