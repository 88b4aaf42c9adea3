"""What is particular to one file format."""
