# The size tuning of the fitted scaffold, with each level's inhibition removed in turn.
# The suppression index is (peak − full) / (peak − blank), of mean rates through round apertures on each field. The
# neurons never saw these, so nothing is tested. See docs/methods/encoding.md.
size_tuning:
  _target_: whisker.analysis.neurons.size_tuning.analyse
  _partial_: true
  kind: spikes
  bar_width_deg: ${oc.select:analysis.filters.bar_width_deg,null}  # for runs that do not know their pixels' width
