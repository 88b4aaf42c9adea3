"""The settings of a training run, and the recipes that ship."""
