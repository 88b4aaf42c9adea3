"""What `ofr bench` measures: time and memory through each interface."""
