"""The readers of a user's recordings: spikes to fit, and responses to rank models against."""
