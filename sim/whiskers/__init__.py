"""Whisker arrays and their mechanics."""
