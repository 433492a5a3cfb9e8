# Whether the conclusions of Zhuang et al. (2017) about accuracy hold for these runs. Each lists pairs of models, the one
# that should be more accurate first. A claim none of whose pairs was trained is passed over.
conclusions:
  _target_: whisker.analysis.conclusions.analyse
  _partial_: true
  split: auto  # as for analysis.performance.split
  claims:
    depth_matters:
      - [spatiotemporal, spatiotemporal_1c2f]  # five convolutions against one, with about as many weights
    trained_filters_matter:
      - [spatiotemporal_more, spatiotemporal_random]  # the same network
    temporal_spatial_leads:
      - [temporal_spatial, spatial_temporal]
      - [temporal_spatial, spatiotemporal]
      - [temporal_spatial, spatiotemporal_more]
      - [temporal_spatial, rnn_feedback]
    feedback_helps:
      - [rnn_feedback, feedback_control]
    gated_cells_do_worse:
      - [rnn_feedback, rnn_lstm]
      - [rnn_feedback, rnn_gru]
    more_parameters_help_at_first:  # the paper finds that they matter, "but only to a point"
      - [spatiotemporal, spatiotemporal_few]
    still_more_parameters_help:  # the paper denies this one, so read how large a lead its interval allows
      - [spatiotemporal_more, spatiotemporal]
