"""The networks, each a set of stages for the one recurrence."""
