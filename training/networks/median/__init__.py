"""The fast engine: a steered median of three frames."""
