"""From columns of known types to a matrix."""
