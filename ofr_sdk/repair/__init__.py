"""Changing a frame's pixels."""
