"""The authors' networks, at their own size."""
