"""Comparing an engine with the network that it came from."""
