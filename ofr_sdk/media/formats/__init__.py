"""What is particular to one file format."""

DEVELOP = "develop it to 16-bit TIFF or EXR first"
"""The advice for a camera's raw file."""
