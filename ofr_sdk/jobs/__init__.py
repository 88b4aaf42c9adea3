"""Whole films and batches of them: resuming, evidence, and sharing out the work."""
