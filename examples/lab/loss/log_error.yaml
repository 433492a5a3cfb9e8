_target_: lab_size.LogError
