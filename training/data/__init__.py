"""From folders of footage to batches."""
