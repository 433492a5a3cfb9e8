"""Fitting a whisker's mechanics to its recovery from a push, or to its resonance."""
