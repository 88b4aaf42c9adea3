"""Timing an engine against the authors' way of running its network."""
