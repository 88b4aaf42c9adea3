"""Simulated film damage, with true masks."""
