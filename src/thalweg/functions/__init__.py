"""Functions, finite sums and constraints, and `minimize`."""
