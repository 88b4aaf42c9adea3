"""Checkpoints into engines, and checkpoints run through torch."""
