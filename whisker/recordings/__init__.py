"""A user's recordings: responses to rank models against (`animals`), and spikes to fit, as shards (`preparation`).

Arrays and NWB are read by `neuro.recordings`. Tables and simulated trials are read here, because they need `sim`.
"""
