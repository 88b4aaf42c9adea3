"""The terms of the training objective, one to a module."""
