defaults:
  - sweeps

_target_: lab_data.Trimmed
trimmed: []
