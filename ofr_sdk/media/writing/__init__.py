"""Writing video files and image sequences."""
