"""Recordings as arrays: experiments, spikes, splits and segments."""
