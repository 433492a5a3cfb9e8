# Whether held-out spikes show deep inhibition, and the scaffold's weights by level. See docs/depth.md.
depth:
  _target_: whisker.analysis.neurons.depth.analyse
  _partial_: true
  kind: spikes
  # Draws of spikes with shallow inhibition, as the null. Each takes about twice as long as the run did.
  # auto makes one, unless the recording has already failed the test. 0 fits nothing, and only describes the network.
  surrogates: auto
