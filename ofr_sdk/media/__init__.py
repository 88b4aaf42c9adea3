"""Reading and writing film without loss. This package and `jobs` are where PyAV touches files."""
