"""Layers that more than one design uses."""
