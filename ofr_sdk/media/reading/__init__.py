"""Reading video files and image sequences."""
