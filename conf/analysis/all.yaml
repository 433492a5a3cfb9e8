defaults:
  - overview
  - performance
  - conclusions
  - representations
  - ranking
  - planning
  - neurons  # this and the rest are for runs that were fitted to spikes
  - filters
  - depth
  - size_tuning

optional: true  # an analysis that does not apply is listed in the report, rather than being an error
