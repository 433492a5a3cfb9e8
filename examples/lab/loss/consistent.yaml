_target_: lab_views.Consistent
factor: 3.0
