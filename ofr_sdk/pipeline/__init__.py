"""A frame's path: state, order and delay, with no arithmetic."""
