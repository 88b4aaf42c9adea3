"""Whole films: resuming, replacing an output safely, and the record and evidence."""
