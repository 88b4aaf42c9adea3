"""Measuring film, on small copies of its frames."""
