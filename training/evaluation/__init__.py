"""Scoring restored films."""
