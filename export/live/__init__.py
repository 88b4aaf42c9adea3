"""Running a network's stages through torch on a GPU."""
