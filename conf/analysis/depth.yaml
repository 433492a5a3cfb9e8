# Whether held-out spikes show deep inhibition, and the scaffold's weights by level. See docs/methods/encoding.md.
# The test is made only if analysis= names depth, or with analysis.depth.surrogates=auto. It needs the run's shards and
# test spikes, counted in whole frames and fitted without past spikes. "Deep" is relative to the one level that these
# data could fit, and does not mean deeper than excitation. "Not shown" is no proof that inhibition is shallow.
# The metrics are depth/MODEL/deep_inhibition (the verdict), /p, and /gain, /excitation_gain and /null_gain in bits per
# spike. /read, /raw, /lab and /needed give inhibition's level less excitation's, and only describe the network.
depth:
  _target_: whisker.analysis.neurons.depth.analyse
  _partial_: true
  kind: spikes
  # Draws of spikes with shallow inhibition, as the null. Each takes about twice as long as the run did.
  # auto makes one, unless the recording has already failed the test. 0 fits nothing, and only describes the network.
  surrogates: auto
