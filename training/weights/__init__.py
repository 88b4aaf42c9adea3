"""Reading the authors' checkpoint files."""
