"""Designs that exist only so that stored checkpoints load."""
